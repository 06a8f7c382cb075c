import java.util.Queue;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.LinkedTransferQueue;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.Semaphore;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;

/** Executors of the JDK's, some of them too small. It times each task's wait in the queue, while the collector is kept busy. */
public final class Backlog {
    /** Keeps so many tasks in an executor, each of which sleeps. */
    static final class Load extends Thread {
        final ThreadPoolExecutor executor;
        final int inFlight;
        final Queue<Long> waits = new ConcurrentLinkedQueue<>();
        final AtomicLong worked = new AtomicLong();
        long tasks;

        Load(String name, ThreadPoolExecutor executor, int inFlight) {
            super(name);
            this.executor = executor;
            this.inFlight = inFlight;
            executor.prestartAllCoreThreads();
        }

        @Override
        public void run() {
            Semaphore room = new Semaphore(inFlight);
            Queue<Long> submitted = new ConcurrentLinkedQueue<>();
            // One object serves for all the tasks, so nothing but their order tells them apart.
            Runnable task = () -> {
                long start = System.nanoTime();
                waits.add(start - submitted.remove());
                java.util.concurrent.locks.LockSupport.parkNanos(20_000_000);
                worked.addAndGet(System.nanoTime() - start);
                room.release();
            };
            for (long end = Stage.after(4); Stage.before(end); tasks++) {
                room.acquireUninterruptibly();
                submitted.add(System.nanoTime());
                executor.execute(task);
            }
            room.acquireUninterruptibly(inFlight);
            long[] sorted = waits.stream().mapToLong(Long::longValue).sorted().toArray();
            print("tasks", tasks);
            print("work", worked.get());
            print("wait", java.util.Arrays.stream(sorted).sum() / tasks);
            print("p50", sorted[(sorted.length - 1) / 2]);
            print("max", sorted[sorted.length - 1]);
        }

        void print(String figure, long value) {
            System.out.println(getName() + " " + figure + "=" + value);
        }
    }

    /** As many factories do, it wraps the executor's worker. */
    static ThreadFactory wrapping(String prefix) {
        ThreadFactory named = Requests.named(prefix);
        return worker -> named.newThread(() -> {
            Stage.sink++;
            worker.run();
        });
    }

    static ThreadPoolExecutor fixed(int threads, BlockingQueue<Runnable> queue, ThreadFactory factory) {
        return new ThreadPoolExecutor(threads, threads, 1, TimeUnit.HOURS, queue, factory);
    }

    public static void main(String[] args) throws InterruptedException {
        ScheduledThreadPoolExecutor timers = new ScheduledThreadPoolExecutor(1, Requests.named("timers-"));
        for (int i = 0; i < 500; i++) {
            timers.schedule(Thread::yield, 1, TimeUnit.HOURS);
        }
        ScheduledThreadPoolExecutor late = new ScheduledThreadPoolExecutor(1, Requests.named("late-"));
        late.submit(() -> new Semaphore(0).acquireUninterruptibly());
        for (int i = 0; i < 30_000; i++) {
            late.schedule(Thread::yield, i % 100 == 0 ? 0 : 1, TimeUnit.HOURS);
        }
        ThreadPoolExecutor full = fixed(1, new ArrayBlockingQueue<>(3), Requests.named("full-"));
        full.submit(() -> new Semaphore(0).acquireUninterruptibly());
        Load[] loads = {
            new Load("billing", fixed(2, new LinkedBlockingQueue<>(), wrapping("billing-")), 22),
            new Load("mail", fixed(3, new ArrayBlockingQueue<>(99), Requests.named("mail-")), 9),
            new Load("timers", timers, 5),
            new Load("roomy", fixed(8, new LinkedBlockingQueue<>(), Requests.named("roomy-")), 2),
            new Load("transfer", fixed(1, new LinkedTransferQueue<>(), Requests.named("transfer-")), 3),
        };
        for (Load load : loads) {
            for (int i = 0; i < 50; i++) {
                load.executor.execute(Thread::yield);
            }
        }
        Litter.start(400);
        Thread.sleep(300);
        Stage.pause("ready");
        for (Load load : loads) {
            load.start();
        }
        int rejected = 0;
        for (int i = 0; i < 40; i++) {
            try {
                full.execute(Thread::yield);
            } catch (RejectedExecutionException e) {
                rejected++;
            }
        }
        System.out.println("rejected=" + rejected);
        for (Load load : loads) {
            load.join();
        }
        Thread.sleep(100);
        Stage.pause("done");
    }
}
