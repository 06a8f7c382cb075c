import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.ForkJoinTask;
import java.util.concurrent.ForkJoinWorkerThread;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * Pools whose names the kernel cuts to the same 15 characters. At a step, two get full queues that stay so, and one
 * runs tasks. It prints what each pool says of itself.
 */
public final class Queued {
    static final String LONG_NAME = "a thread with a long name, and \u00fc\u03bb\u4e16 in it";
    static final Semaphore NEVER = new Semaphore(0);

    static ForkJoinPool pool(String name, int parallelism) {
        AtomicInteger count = new AtomicInteger();
        return new ForkJoinPool(parallelism, pool -> {
            ForkJoinWorkerThread worker = new ForkJoinWorkerThread(pool) {};
            worker.setName(name + "-" + count.incrementAndGet());
            return worker;
        }, null, false);
    }

    /** Has every worker fork some tasks and then stand still, and queues submissions behind them. */
    static void jam(ForkJoinPool pool, int forks, int submissions) throws InterruptedException {
        CountDownLatch busy = new CountDownLatch(pool.getParallelism());
        CountDownLatch forked = new CountDownLatch(pool.getParallelism());
        for (int i = 0; i < pool.getParallelism(); i++) {
            pool.submit(() -> {
                busy.countDown();
                busy.await();
                for (int j = 0; j < forks; j++) {
                    ForkJoinTask.adapt(() -> {}).fork();
                }
                forked.countDown();
                NEVER.acquire();
                return null;
            });
        }
        forked.await();
        for (int i = 0; i < submissions; i++) {
            pool.execute(() -> {});
        }
    }

    static void run(ForkJoinPool pool, int tasks) throws InterruptedException {
        CountDownLatch done = new CountDownLatch(tasks);
        for (int i = 0; i < tasks; i++) {
            pool.execute(done::countDown);
        }
        done.await();
        Thread.sleep(100);
    }

    public static void main(String[] args) throws InterruptedException {
        Litter.start(50);
        ForkJoinPool invoices = pool("accounting-service-invoices", 3);
        ForkJoinPool refunds = pool("accounting-service-refunds", 2);
        ForkJoinPool plain = new ForkJoinPool(3);
        // A pool is reached through its workers, and on a slow machine idle ones end before fjbpf has started.
        plain.execute(NEVER::acquireUninterruptibly);
        run(plain, 500);
        jam(invoices, 5, 7);
        Thread named = new Thread(NEVER::acquireUninterruptibly, LONG_NAME);
        named.setDaemon(true);
        named.start();
        long[] before = {plain.getStealCount(), Litter.collections()};
        Stage.pause("ready");
        jam(refunds, 4, 11);
        run(plain, 1000);
        Thread.sleep(1000L * Stage.SLOWNESS);
        System.out.println("takes=" + (plain.getStealCount() - before[0]));
        System.out.println("collections=" + (Litter.collections() - before[1]));
        System.out.println("invoices=" + invoices.getQueuedTaskCount() + "," + invoices.getQueuedSubmissionCount());
        System.out.println("refunds=" + refunds.getQueuedTaskCount() + "," + refunds.getQueuedSubmissionCount());
        Stage.pause("done");
    }
}
