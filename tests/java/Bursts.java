import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.locks.LockSupport;

/** An executor runs a burst of tasks in each step, while the collector stops the JVM for a good part of the time. */
public final class Bursts {
    static final Object[] KEPT = new Object[400_000];

    public static void main(String[] args) {
        java.util.Arrays.setAll(KEPT, i -> new Object());
        ThreadPoolExecutor executor = Backlog.fixed(1, new LinkedBlockingQueue<>(), Requests.named("bursts-"));
        executor.prestartAllCoreThreads();
        Thread collector = new Thread(() -> {
            while (true) {
                System.gc();
                LockSupport.parkNanos(30_000_000);
            }
        });
        collector.setDaemon(true);
        collector.start();
        for (long tasks = 0; Stage.pause("ready") != null; ) {
            for (int i = 0; i < 100; i++, tasks++) executor.execute(Thread::yield);
            while (executor.getCompletedTaskCount() < tasks) Thread.yield();
        }
        executor.shutdown();
    }
}
