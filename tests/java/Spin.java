import java.util.Arrays;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.ForkJoinTask;
import java.util.concurrent.RecursiveAction;
import java.util.concurrent.locks.LockSupport;

/** Keeps one worker busy in one small method that gets inlined. */
@SuppressWarnings("serial")
public final class Spin {
    static long mix(long x) {
        return ((x * x + 1) / (x | 1) + x * 31) % 1_000_000_007L; // the hot line
    }

    static void hotLoop() {
        long x = Stage.sink;
        for (int i = 0; i < 200_000; i++) {
            x = mix(x);
        }
        Stage.sink = x;
    }

    static final class Task extends RecursiveAction {
        @Override
        protected void compute() {
            hotLoop();
        }
    }

    /** Needs -XX:+ShowHiddenFrames. */
    static boolean isHooked() {
        return ForkJoinTask.adapt(() -> Arrays.toString(new Throwable().getStackTrace()).contains("Fjbpf")).invoke();
    }

    public static void main(String[] args) {
        ForkJoinPool pool = new ForkJoinPool(1);
        Runnable once = () -> {
            Task task = new Task();
            pool.execute(task);
            while (!task.isDone()) {
                LockSupport.parkNanos(1_000_000);
            }
        };
        for (int i = 0; i < 50; i++) {
            once.run();
        }
        Stage.repeat(once, () -> "hooked=" + isHooked());
    }
}
