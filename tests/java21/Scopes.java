import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;

/** Opens a StructuredTaskScope by reflection, since it is a preview whose methods differ between JDK 21 and 25. */
final class Scopes {
    /** A parked virtual thread that nothing refers to is garbage. */
    private static final List<Thread> OWNERS = new ArrayList<>();

    private Scopes() {}

    /** Forks the task so many times, and waits for them all. */
    static void forkAndJoin(int count, Callable<?> task) {
        try {
            Class<?> type = Class.forName("java.util.concurrent.StructuredTaskScope");
            Object scope = type.isInterface() ? type.getMethod("open").invoke(null) : type.getConstructor().newInstance();
            for (int i = 0; i < count; i++) {
                type.getMethod("fork", Callable.class).invoke(scope, task);
            }
            type.getMethod("join").invoke(scope);
            type.getMethod("close").invoke(scope);
        } catch (ReflectiveOperationException e) {
            throw new IllegalStateException(e);
        }
    }

    static void forkFrom(Thread.Builder owner, int count, Callable<?> task) {
        OWNERS.add(owner.start(() -> forkAndJoin(count, task)));
    }
}
