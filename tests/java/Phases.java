import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.ForkJoinWorkerThread;
import java.util.concurrent.RecursiveAction;

/** Two tasks in turn. Its arguments are the milliseconds of CPU for each, and its worker's name. */
@SuppressWarnings("serial")
public final class Phases {
    static void work(int millis) {
        for (long end = Stage.threadCpu() + millis * 1_000_000L; Stage.threadCpu() < end; ) {
            Stage.burn(50_000);
        }
    }

    static int first;
    static int second;

    static final class First extends RecursiveAction {
        @Override
        protected void compute() {
            work(first);
        }
    }

    static final class Second extends RecursiveAction {
        @Override
        protected void compute() {
            work(second);
        }
    }

    public static void main(String[] args) {
        first = Integer.parseInt(args[0]);
        second = Integer.parseInt(args[1]);
        ForkJoinPool pool = new ForkJoinPool(1, its -> {
            ForkJoinWorkerThread worker = ForkJoinPool.defaultForkJoinWorkerThreadFactory.newThread(its);
            worker.setName(args[2]);
            return worker;
        }, null, false);
        work(1);
        Stage.pause("ready");
        Waits.await(pool.submit(new First()));
        Waits.await(pool.submit(new Second()));
        Stage.pause("done");
    }
}
