import java.lang.management.ManagementFactory;
import java.lang.management.MemoryPoolMXBean;
import java.lang.management.MemoryType;
import java.lang.management.MemoryUsage;
import java.util.concurrent.locks.LockSupport;

/** What the JVM's own spaces hold, and threads like a server's, which wake now and then in compiled code. */
final class Room {
    private Room() {}

    static long used(String space) {
        if (space.equals("heap")) {
            System.gc();
        }
        long sum = 0;
        for (MemoryPoolMXBean pool : ManagementFactory.getMemoryPoolMXBeans()) {
            MemoryUsage usage = pool.getUsage();
            if (space.equals("heap") ? pool.getType() == MemoryType.HEAP : pool.getName().contains(space)) {
                sum += space.equals("Metaspace") ? usage.getCommitted() : usage.getUsed();
            }
        }
        return sum;
    }

    static void doze(int times) {
        for (int i = 0; i < times; i++) {
            LockSupport.parkNanos(times > 1 ? 200_000_000 : 0);
        }
    }

    static int startThreads(int count) throws InterruptedException {
        // Their code is compiled first, by threads that end at once.
        for (int i = -5_000; i < count; i++) {
            int times = i < 0 ? 1 : Integer.MAX_VALUE;
            Thread thread = new Thread(() -> doze(times));
            thread.setDaemon(true);
            thread.start();
            thread.join(i < 0 ? 0 : 1);
        }
        return count;
    }
}
