import java.util.concurrent.Executors;
import java.util.concurrent.locks.LockSupport;

/** Virtual threads that park deep in their stacks, and work when they are resumed. */
public final class Virtual {
    static void dive(int depth) {
        if (depth > 0) {
            dive(depth - 1);
            return;
        }
        for (int i = 0; i < 20; i++) {
            LockSupport.parkNanos(100_000);
            Stage.burn(100_000);
        }
    }

    static void request() {
        dive(150);
    }

    public static void main(String[] args) {
        for (long end = Stage.after(2); Stage.before(end); ) {
            try (var executor = Executors.newVirtualThreadPerTaskExecutor()) {
                for (int i = 0; i < 20; i++) {
                    executor.execute(Virtual::request);
                }
            }
        }
    }
}
