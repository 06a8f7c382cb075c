import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.RecursiveAction;

/** Tasks in turn that each work and then sleep. Its arguments are their number, and the milliseconds of each part. */
@SuppressWarnings("serial")
public final class Errands extends RecursiveAction {
    static int working;
    static int sleeping;
    static long slept;

    static void nap() {
        long start = System.nanoTime();
        try {
            Thread.sleep(sleeping);
        } catch (InterruptedException e) {
            throw new IllegalStateException(e);
        }
        slept += System.nanoTime() - start;
    }

    @Override
    protected void compute() {
        Phases.work(working);
        nap();
    }

    public static void main(String[] args) {
        working = Integer.parseInt(args[1]);
        sleeping = Integer.parseInt(args[2]);
        ForkJoinPool pool = new ForkJoinPool(1);
        Phases.work(1);
        Stage.pause("ready");
        for (int i = 0; i < Integer.parseInt(args[0]); i++) {
            Waits.await(pool.submit(new Errands()));
        }
        System.out.println("slept=" + slept);
        Stage.pause("done");
    }
}
