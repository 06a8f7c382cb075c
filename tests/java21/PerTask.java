import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.LockSupport;

/** Executors that start a thread for each task, with tasks that never end. */
public final class PerTask {
    /** Otherwise the virtual threads would be collected, along with their executors. */
    static final List<ExecutorService> KEPT = new ArrayList<>();

    static void fill(ExecutorService executor, int tasks) {
        KEPT.add(executor);
        for (int i = 0; i < tasks; i++) {
            executor.execute(() -> {
                while (true) LockSupport.park();
            });
        }
    }

    public static void main(String[] args) {
        Litter.start(100);
        fill(Executors.newVirtualThreadPerTaskExecutor(), 3000);
        fill(Executors.newThreadPerTaskExecutor(Thread.ofVirtual().name("request-", 0).factory()), 70);
        fill(Executors.newThreadPerTaskExecutor(Thread.ofPlatform().daemon().name("upload-", 0).factory()), 5);
        Stage.pause("ready");
    }
}
