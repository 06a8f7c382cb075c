import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.RecursiveAction;
import java.util.concurrent.locks.LockSupport;

/** What the recordings here are of: a little of everything that fjbpf measures, in about two seconds. */
@SuppressWarnings("serial")
public final class Orders {
    private static volatile Object kept;

    static final class Batch extends RecursiveAction {
        final int size;

        Batch(int size) {
            this.size = size;
        }

        @Override
        protected void compute() {
            if (size > 1) {
                invokeAll(new Batch(size / 2), new Batch(size - size / 2));
            } else {
                invokeAll(new Price(), new Store());
            }
        }
    }

    static final class Price extends RecursiveAction {
        @Override
        protected void compute() {
            kept = discount(400_000);
        }
    }

    static final class Store extends RecursiveAction {
        @Override
        protected void compute() {
            List<long[]> rows = new ArrayList<>();
            for (int i = 0; i < 2000; i++) {
                rows.add(new long[32]);
            }
            kept = rows;
            LockSupport.parkNanos(4_000_000);
        }
    }

    static double discount(int rounds) {
        double price = 1;
        for (int i = 0; i < rounds; i++) {
            price = Math.sqrt(price + i);
        }
        return price;
    }

    public static void main(String[] args) {
        ForkJoinPool pool = new ForkJoinPool(3);
        for (int round = 0; round < 12; round++) {
            pool.invoke(new Batch(48));
        }
    }
}
