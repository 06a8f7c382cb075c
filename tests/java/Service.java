import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.ForkJoinWorkerThread;
import java.util.concurrent.RecursiveAction;
import java.util.concurrent.locks.LockSupport;

/**
 * Serves requests on a plain thread, or on virtual ones. It has no pool until the line "pool", and the line "tasks"
 * runs a hundred tasks there.
 */
@SuppressWarnings("serial")
public final class Service {
    /** In a class of its own, so that nothing loads the pool's classes before it is used. */
    static final class Batch extends RecursiveAction {
        static ForkJoinPool pool;

        static void makePool() {
            pool = new ForkJoinPool(2, owner -> {
                ForkJoinWorkerThread worker = new ForkJoinWorkerThread(owner) {};
                worker.setName("batch");
                return worker;
            }, null, false);
            run(1);
        }

        static void run(int tasks) {
            for (int i = 0; i < tasks; i++) {
                Batch task = new Batch();
                pool.execute(task);
                while (!task.isDone()) {
                    LockSupport.parkNanos(100_000);
                }
            }
        }

        @Override
        protected void compute() {
            Stage.burn(10);
        }
    }

    static final class Request implements Runnable {
        @Override
        public void run() {
            Stage.burn(200_000);
            LockSupport.parkNanos(1_000_000);
        }
    }

    static final class Listener extends Thread {
        boolean isVirtual;

        @Override
        public void run() {
            try {
                while (true) {
                    Thread thread = isVirtual ? Endless.virtualThreads().newThread(new Request()) : new Thread(new Request());
                    thread.start();
                    thread.join();
                }
            } catch (ReflectiveOperationException | InterruptedException e) {
                throw new IllegalStateException(e);
            }
        }
    }

    public static void main(String[] args) {
        Listener listener = new Listener();
        listener.isVirtual = args[0].equals("virtual");
        listener.start();
        while (Stage.sink == 0) {
            LockSupport.parkNanos(1_000_000);
        }
        for (String line = Stage.pause("ready"); line != null; line = Stage.pause("ready")) {
            if (line.equals("pool")) {
                Batch.makePool();
            } else if (line.equals("tasks")) {
                Batch.run(100);
            }
        }
        System.exit(0);
    }
}
