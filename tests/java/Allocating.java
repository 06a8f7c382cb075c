import com.sun.management.ThreadMXBean;
import java.lang.management.ManagementFactory;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.RecursiveAction;

/** Two task types that allocate different things, each reading its thread's own count of bytes. */
@SuppressWarnings("serial")
public final class Allocating {
    static volatile Object escaped;

    static final class Point {
        long x;
        long y;
        long z;
        long w;
    }

    abstract static class Counted extends RecursiveAction {
        abstract void allocate();

        @Override
        protected void compute() {
            ThreadMXBean bean = (ThreadMXBean) ManagementFactory.getThreadMXBean();
            long id = id(Thread.currentThread());
            long before = bean.getThreadAllocatedBytes(id);
            allocate();
            System.out.println(getClass().getName() + "=" + (bean.getThreadAllocatedBytes(id) - before));
        }
    }

    static final class Points extends Counted {
        @Override
        void allocate() {
            for (int i = 0; i < 40_000_000; i++) {
                escaped = new Point();
            }
        }
    }

    static final class Buffers extends Counted {
        @Override
        void allocate() {
            for (int i = 0; i < 20_000; i++) {
                escaped = new int[50_000];
            }
        }
    }

    /** Its replacement came with JDK 19. */
    @SuppressWarnings("deprecation")
    static long id(Thread thread) {
        return thread.getId();
    }

    public static void main(String[] args) {
        ForkJoinPool pool = new ForkJoinPool(1);
        Stage.pause("ready");
        Waits.await(pool.submit(new Points()));
        Waits.await(pool.submit(new Buffers()));
        Stage.pause("done");
    }
}
