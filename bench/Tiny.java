import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.RecursiveTask;

/** Works out a Fibonacci number with a task for every call, and exits. */
@SuppressWarnings("serial")
public final class Tiny extends RecursiveTask<Integer> {
    private final int n;

    Tiny(int n) {
        this.n = n;
    }

    @Override
    protected Integer compute() {
        if (n < 2) {
            return n;
        }
        Tiny forked = new Tiny(n - 1);
        forked.fork();
        return new Tiny(n - 2).compute() + forked.join();
    }

    public static void main(String[] args) {
        System.out.println(new ForkJoinPool().invoke(new Tiny(Integer.parseInt(args[0]))));
    }
}
