import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.RecursiveTask;

/** Fibonacci with a cut-off. Its arguments are the number, the cut-off and the workers. */
@SuppressWarnings("serial")
public final class Fib extends RecursiveTask<Long> {
    private static int cutOff;
    private final int n;

    Fib(int n) {
        this.n = n;
    }

    static long serial(int n) {
        return n < 2 ? n : serial(n - 1) + serial(n - 2);
    }

    /** How many nodes the tree of calls has, down to a number. */
    static long calls(int n, int least) {
        long[] calls = new long[n + 1];
        for (int i = 0; i <= n; i++) {
            calls[i] = i <= least ? 1 : 1 + calls[i - 1] + calls[i - 2];
        }
        return calls[n];
    }

    @Override
    protected Long compute() {
        if (n <= cutOff) {
            return serial(n);
        }
        Fib left = new Fib(n - 1);
        left.fork();
        return new Fib(n - 2).compute() + left.join();
    }

    public static void main(String[] args) {
        int n = Integer.parseInt(args[0]);
        cutOff = Integer.parseInt(args[1]);
        ForkJoinPool pool = new ForkJoinPool(Integer.parseInt(args[2]));
        if (args[3].equals("late")) {
            Waits.await(pool.submit(new Fib(n - 3)));
        }
        Stage.pause("ready");
        long start = System.nanoTime();
        Waits.await(pool.submit(new Fib(n)));
        System.out.println("elapsed=" + (System.nanoTime() - start));
        long bodies = calls(n, cutOff);
        System.out.println("bodies=" + bodies + "\nserial=" + (calls(n, 1) - bodies / 2));
        Stage.pause("done");
    }
}
