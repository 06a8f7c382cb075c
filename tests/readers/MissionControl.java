import java.io.File;
import java.util.Map;
import java.util.TreeMap;
import org.openjdk.jmc.common.IMCFrame;
import org.openjdk.jmc.common.IMCStackTrace;
import org.openjdk.jmc.common.item.IItem;
import org.openjdk.jmc.common.item.IItemIterable;
import org.openjdk.jmc.common.item.IMemberAccessor;
import org.openjdk.jmc.common.unit.IQuantity;
import org.openjdk.jmc.common.unit.UnitLookup;
import org.openjdk.jmc.flightrecorder.JfrAttributes;
import org.openjdk.jmc.flightrecorder.JfrLoaderToolkit;
import org.openjdk.jmc.flightrecorder.jdk.JdkAttributes;

/** Reads a JFR file with Mission Control's parser. It prints each event type's total, and the samples in each leaf method. */
public final class MissionControl {
    public static void main(String[] args) throws Exception {
        Map<String, Long> totals = new TreeMap<>();
        for (IItemIterable events : JfrLoaderToolkit.loadEvents(new File(args[0]))) {
            String type = events.getType().getIdentifier();
            IMemberAccessor<IQuantity, IItem> duration = JfrAttributes.DURATION.getAccessor(events.getType());
            IMemberAccessor<IQuantity, IItem> weight = JdkAttributes.SAMPLE_WEIGHT.getAccessor(events.getType());
            IMemberAccessor<IMCStackTrace, IItem> stack = JfrAttributes.EVENT_STACKTRACE.getAccessor(events.getType());
            for (IItem event : events) {
                if (type.equals("jdk.ExecutionSample")) {
                    IMCFrame leaf = stack.getMember(event).getFrames().get(0);
                    totals.merge(type, 1L, Long::sum);
                    totals.merge(leaf.getMethod().getType().getFullName() + "." + leaf.getMethod().getMethodName(), 1L, Long::sum);
                } else if (weight != null) {
                    totals.merge(type, weight.getMember(event).longValueIn(UnitLookup.BYTE), Long::sum);
                } else if (duration != null) {
                    totals.merge(type, duration.getMember(event).longValueIn(UnitLookup.NANOSECOND), Long::sum);
                }
            }
        }
        totals.forEach((name, total) -> System.out.println(name + " " + total));
    }
}
