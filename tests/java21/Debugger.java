import com.sun.jdi.Bootstrap;
import com.sun.jdi.Method;
import com.sun.jdi.VirtualMachine;
import com.sun.jdi.connect.AttachingConnector;
import com.sun.jdi.event.BreakpointEvent;
import com.sun.jdi.event.EventSet;

/** Sets a breakpoint in Spin's task, in the JVM that listens on a port. At each line of input, it waits for a hit. */
public final class Debugger {
    static boolean isHit(VirtualMachine target, long millis) throws InterruptedException {
        EventSet events = target.eventQueue().remove(millis);
        return events != null && events.stream().anyMatch(BreakpointEvent.class::isInstance);
    }

    public static void main(String[] args) throws Exception {
        AttachingConnector connector = Bootstrap.virtualMachineManager().attachingConnectors().stream()
                .filter(it -> it.transport().name().equals("dt_socket"))
                .findFirst()
                .orElseThrow();
        var arguments = connector.defaultArguments();
        arguments.get("hostname").setValue("127.0.0.1");
        arguments.get("port").setValue(args[0]);
        VirtualMachine target = connector.attach(arguments);
        Method compute = target.classesByName("Spin$Task").getFirst().methodsByName("compute").getFirst();
        var request = target.eventRequestManager().createBreakpointRequest(compute.location());
        request.setSuspendPolicy(com.sun.jdi.request.EventRequest.SUSPEND_NONE);
        request.enable();
        while (Stage.pause("ready") != null) {
            // The hits so far arrive before the answer to any later command.
            target.allThreads();
            while (isHit(target, 1)) {
                Stage.sink++;
            }
            System.out.println("hit=" + isHit(target, 10_000));
        }
        target.dispose();
    }
}
