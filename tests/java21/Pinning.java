import java.util.concurrent.Executors;
import java.util.concurrent.atomic.LongAdder;

/** Virtual threads that sleep with and without holding their carriers, timing the sleeps that should. */
public final class Pinning {
    private static final LongAdder IN_MONITOR = new LongAdder();
    private static final LongAdder IN_INITIALISER = new LongAdder();

    /** Returns the time asleep, which is without the wait for a CPU that follows on a busy machine. */
    static long nap(int millis) {
        long before = Stage.clock();
        try {
            Thread.sleep(millis);
        } catch (InterruptedException e) {
            throw new IllegalStateException(e);
        }
        return Math.max(millis * 1_000_000L, Stage.clock() - before);
    }

    static final class Lazy {
        static {
            IN_INITIALISER.add(nap(200));
        }

        static void touch() {}
    }

    static void guarded() {
        synchronized (new Object()) {
            IN_MONITOR.add(nap(50));
        }
    }

    static void polite() {
        synchronized (new Object()) {
            Stage.burn(3_000_000);
        }
        nap(50);
    }

    static final class Request implements Runnable {
        @Override
        public void run() {
            Lazy.touch();
            Stage.burn(10_000_000);
        }
    }

    public static void main(String[] args) throws InterruptedException {
        Stage.runQueueTime();
        Stage.pause("ready");
        try (var executor = Executors.newVirtualThreadPerTaskExecutor()) {
            for (int i = 0; i < 8; i++) {
                executor.submit(Pinning::guarded);
                executor.execute(Pinning::polite);
            }
        }
        Thread.ofVirtual().start(new Request()).join();
        System.out.println("synchronized=" + IN_MONITOR + "\nclass_init=" + IN_INITIALISER);
        Stage.pause("done");
    }
}
