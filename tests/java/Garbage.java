import java.lang.management.GarbageCollectorMXBean;
import java.lang.management.ManagementFactory;
import java.util.Arrays;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.RecursiveAction;

/** Keeps the collector busy from a pool, and reports what the JVM's own beans counted. */
@SuppressWarnings("serial")
public final class Garbage {
    static Object[] wide;
    static final Object[] KEPT = new Object[300_000];

    static final class Litter extends RecursiveAction {
        @Override
        protected void compute() {
            for (long end = Stage.after(0.6); Stage.before(end); ) {
                for (int i = 0; i < KEPT.length; i++) {
                    KEPT[i] = new long[8];
                }
            }
        }
    }

    static long collections() {
        return ManagementFactory.getGarbageCollectorMXBeans().stream()
                .mapToLong(GarbageCollectorMXBean::getCollectionCount).sum();
    }

    /** A concurrent collector goes on for a while after the last allocation. */
    static long settled() throws InterruptedException {
        System.gc();
        long count;
        do {
            count = collections();
            Thread.sleep(150);
        } while (count != collections());
        return count;
    }

    public static void main(String[] args) throws InterruptedException {
        ForkJoinPool pool = new ForkJoinPool(1);
        long before = args[args.length - 1].equals("late") ? collections() : 0;
        Stage.pause("ready");
        if (args[0].equals("wide")) {
            System.gc();
            // Scanning this is one piece of work, unless the collector cuts it into strides.
            for (int round = 0; round < 24; round++) {
                wide = new Object[3_500_000];
                Arrays.fill(wide, KEPT);
                for (long count = collections(); count == collections(); ) {
                    KEPT[0] = new byte[1_000_000];
                }
            }
        } else {
            Waits.await(pool.submit(new Litter()));
        }
        System.out.println("collections=" + (settled() - before));
        System.out.println("threads=" + ManagementFactory.getThreadMXBean().getThreadCount());
        System.out.println("heap=" + ManagementFactory.getMemoryMXBean().getHeapMemoryUsage().getCommitted());
        System.out.println("classes=" + ManagementFactory.getClassLoadingMXBean().getLoadedClassCount());
        Stage.pause("done");
    }
}
