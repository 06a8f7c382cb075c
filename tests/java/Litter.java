import java.lang.management.GarbageCollectorMXBean;
import java.lang.management.ManagementFactory;

/** Keeps the collector at work beside another workload, so that its objects are moved again and again. */
final class Litter {
    /** Some garbage lives for a while, so that pages are part full, which is when a collector empties them. */
    private static final byte[][] KEPT = new byte[512][];

    private Litter() {}

    /** Also asks for a collection of the whole heap this often. */
    static void start(int everyMillis) {
        Thread thread = new Thread(() -> {
            int count = 0;
            while (true) {
                for (long end = Stage.after(everyMillis / 1e3); Stage.before(end); ) {
                    for (int i = 0; i < 1000; i++) {
                        byte[] garbage = new byte[2000];
                        KEPT[i % 50 == 0 ? 1 + count++ % (KEPT.length - 1) : 0] = garbage;
                    }
                    java.util.concurrent.locks.LockSupport.parkNanos(5_000_000);
                }
                System.gc();
            }
        }, "litter");
        thread.setDaemon(true);
        thread.start();
    }

    static long collections() {
        long count = 0;
        for (GarbageCollectorMXBean collector : ManagementFactory.getGarbageCollectorMXBeans()) {
            count += collector.getCollectionCount();
        }
        return count;
    }
}
