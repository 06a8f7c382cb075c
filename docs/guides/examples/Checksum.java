import java.util.Random;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.RecursiveTask;

/** Sums a hash of each number in an array, in parallel. Its argument is how many numbers one task may take. */
@SuppressWarnings("serial")
public final class Checksum extends RecursiveTask<Long> {
    private static final int[] NUMBERS = new Random(1).ints(1 << 20).toArray();
    private static int cutOff;

    private final int from;
    private final int to;

    private Checksum(int from, int to) {
        this.from = from;
        this.to = to;
    }

    @Override
    protected Long compute() {
        if (to - from <= cutOff) {
            long sum = 0;
            for (int i = from; i < to; i++) {
                sum += hash(NUMBERS[i]);
            }
            return sum;
        }
        int middle = (from + to) / 2;
        Checksum left = new Checksum(from, middle);
        left.fork();
        return new Checksum(middle, to).compute() + left.join();
    }

    private static long hash(long value) {
        for (int round = 0; round < 4; round++) {
            value = (value ^ value >>> 29) * 0x2545F4914F6CDD1DL;
        }
        return value;
    }

    public static void main(String[] args) {
        cutOff = Integer.parseInt(args[0]);
        ForkJoinPool pool = new ForkJoinPool();
        long sum = 0;
        for (int round = 0; round < 200; round++) {
            sum += pool.invoke(new Checksum(0, NUMBERS.length));
        }
        System.out.println(sum);
    }
}
