import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.RecursiveAction;
import java.util.concurrent.RejectedExecutionException;

/** Millions of tiny tasks that nobody joins, or that a pool rejects. */
@SuppressWarnings("serial")
public final class Flood {
    static final class Drop extends RecursiveAction {
        @Override
        protected void compute() {}
    }

    static final class Source extends RecursiveAction {
        @Override
        protected void compute() {
            for (int i = 0; i < 1000; i++) {
                new Drop().fork();
            }
            helpQuiesce();
        }
    }

    public static void main(String[] args) {
        ForkJoinPool pool = new ForkJoinPool(1);
        Waits.await(pool.submit(new Drop()));
        Stage.pause("ready");
        int tasks = Integer.parseInt(args[1]);
        if (args[0].equals("unjoined")) {
            for (int i = 0; i < tasks / 1000; i++) {
                pool.submit(new Source()).quietlyJoin();
            }
        } else {
            pool.shutdown();
            int rejected = 0;
            for (int i = 0; i < tasks; i++) {
                try {
                    pool.execute(new Drop());
                } catch (RejectedExecutionException e) {
                    rejected++;
                }
            }
            System.out.println("rejected=" + rejected);
        }
        Stage.pause("done");
    }
}
