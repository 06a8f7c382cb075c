import com.sun.management.GarbageCollectionNotificationInfo;
import java.lang.management.BufferPoolMXBean;
import java.lang.management.GarbageCollectorMXBean;
import java.lang.management.ManagementFactory;
import java.lang.management.MemoryPoolMXBean;
import java.lang.management.MemoryType;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Semaphore;
import javax.management.NotificationEmitter;
import javax.management.openmbean.CompositeData;

/** Fills each part of a JVM's memory. At a step it collects for several causes, and prints what the MXBeans say of it all. */
public final class Footprint {
    static final List<Object> KEPT = new ArrayList<>();
    static final Semaphore NEVER = new Semaphore(0);
    static volatile Object garbage;

    static int descend(int depth) {
        return depth == 0 ? 0 : 1 + descend(depth - 1);
    }

    /** The pages stay resident. It does not wait at the bottom, since JDK 11 would take gigabytes to scan such stacks. */
    static void touchStack(CountDownLatch deep) {
        descend(5000);
        deep.countDown();
        NEVER.acquireUninterruptibly();
    }

    static String describe(GarbageCollectionNotificationInfo info) {
        long used = 0;
        for (MemoryPoolMXBean pool : ManagementFactory.getMemoryPoolMXBeans()) {
            if (pool.getType() == MemoryType.HEAP) {
                used += info.getGcInfo().getMemoryUsageAfterGc().get(pool.getName()).getUsed();
            }
        }
        return info.getGcName() + "," + info.getGcCause() + "," + used;
    }

    public static void main(String[] args) throws InterruptedException {
        System.load(System.getProperty("java.class.path") + "/libleaky.so");
        for (int i = 0; i < 48; i++) {
            KEPT.add(ByteBuffer.allocateDirect(1 << 20));
        }
        Leaks.decode(96 << 20, false);
        CountDownLatch deep = new CountDownLatch(60);
        for (int i = 0; i < 60; i++) {
            Thread thread = new Thread(null, () -> touchStack(deep), "deep-" + i, 3 << 20);
            thread.setDaemon(true);
            thread.start();
        }
        deep.await();
        ConcurrentLinkedQueue<String> collections = new ConcurrentLinkedQueue<>();
        System.gc();
        Thread.sleep(100);
        for (GarbageCollectorMXBean bean : ManagementFactory.getGarbageCollectorMXBeans()) {
            ((NotificationEmitter) bean).addNotificationListener(
                    (note, unused) -> collections.add(describe(GarbageCollectionNotificationInfo.from((CompositeData) note.getUserData()))),
                    null,
                    null);
        }
        Stage.pause("ready");
        for (int round = 0; round < 3; round++) {
            for (int i = 0; i < 100_000; i++) {
                garbage = new byte[1000];
                if (i % 16 == 0) {
                    KEPT.add(garbage);
                }
            }
            Thread.sleep(200);
            System.gc();
        }
        // ZGC goes on collecting until it has forgotten how fast the program allocated.
        for (int seen = -1; seen != collections.size(); Thread.sleep(600)) {
            seen = collections.size();
        }
        collections.removeIf(it -> it.contains(" Pauses,"));
        System.out.println("collections=" + String.join(";", collections));
        for (MemoryPoolMXBean pool : ManagementFactory.getMemoryPoolMXBeans()) {
            System.out.println(pool.getName() + "=" + pool.getUsage().getCommitted());
        }
        for (BufferPoolMXBean pool : ManagementFactory.getPlatformMXBeans(BufferPoolMXBean.class)) {
            System.out.println(pool.getName() + "=" + pool.getMemoryUsed());
        }
        Stage.pause("done");
    }
}
