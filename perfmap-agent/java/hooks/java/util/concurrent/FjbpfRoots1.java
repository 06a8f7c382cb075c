package java.util.concurrent;

import fjbpf.agent.Natives1;
import java.lang.ref.WeakReference;

/**
 * Labels the tasks of a parallel stream, sort or bulk operation by the method that started it.
 *
 * <p>An instance ties a label to the root completer, which every task of the operation can reach.
 */
final class FjbpfRoots1 extends WeakReference<CountedCompleter<?>> {
    private static final int SIZE = 1024;
    private static final int PROBES = 8;
    private static final FjbpfRoots1[] TABLE = new FjbpfRoots1[SIZE];
    private static final int MAX_PIPELINE = 12;

    private final int type;

    private FjbpfRoots1(CountedCompleter<?> root, int type) {
        super(root);
        this.type = type;
    }

    static void initialise() {}

    /** A type id, or 0 if nothing of the user's can be found. */
    static int label(CountedCompleter<?> task, boolean executing) {
        CountedCompleter<?> root = task.getRoot();
        for (CountedCompleter<?> next; (next = FjbpfTypes1.relayed(root)) != null; ) {
            root = next.getRoot();
        }
        int home = System.identityHashCode(root);
        int free = home;
        for (int i = 0; i < PROBES; i++) {
            FjbpfRoots1 entry = TABLE[(home + i) & (SIZE - 1)];
            CountedCompleter<?> held = entry == null ? null : entry.get();
            if (held == root) {
                return entry.type;
            } else if (held == null || held.isDone()) {
                free = home + i;
            }
        }
        // The root runs on the thread that started the operation. If it ran before the hooks went in,
        // one of the operation's lambdas is the next best label.
        int inside = FjbpfTypes1.inside(root, MAX_PIPELINE);
        int starter = executing && task == root ? Natives1.callerType(inside) : 0;
        int type = starter != 0 ? starter : inside;
        TABLE[free & (SIZE - 1)] = new FjbpfRoots1(root, type);
        return type;
    }
}
