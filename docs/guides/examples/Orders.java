import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;

/** Hangs, though no lock is involved: each order waits for a task that is queued behind the orders. */
public final class Orders {
    private static final ExecutorService POOL = Executors.newFixedThreadPool(2);

    static int price() {
        return 42;
    }

    static int order() throws Exception {
        Thread.sleep(50);
        Future<Integer> price = POOL.submit(Orders::price);
        return price.get();
    }

    public static void main(String[] args) throws Exception {
        Future<Integer> first = POOL.submit(Orders::order);
        Future<Integer> second = POOL.submit(Orders::order);
        System.out.println(first.get() + second.get());
        POOL.shutdown();
    }
}
