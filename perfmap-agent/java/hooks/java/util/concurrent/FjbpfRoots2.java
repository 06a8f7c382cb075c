package java.util.concurrent;

import fjbpf.agent.Natives2;
import java.lang.ref.WeakReference;

/**
 * Labels the tasks of a parallel stream, sort or bulk operation by the method that started it.
 *
 * <p>An instance ties a label to the root completer, which every task of the operation can reach.
 */
final class FjbpfRoots2 extends WeakReference<CountedCompleter<?>> {
    private static final int SIZE = 1024;
    private static final int PROBES = 8;
    private static final FjbpfRoots2[] TABLE = new FjbpfRoots2[SIZE];
    private static final int MAX_PIPELINE = 12;

    private final int type;

    private FjbpfRoots2(CountedCompleter<?> root, int type) {
        super(root);
        this.type = type;
    }

    static void initialise() {}

    /** A type id, or 0 if nothing of the user's can be found. */
    static int label(CountedCompleter<?> task, boolean executing) {
        CountedCompleter<?> root = task.getRoot();
        for (CountedCompleter<?> next; (next = FjbpfTypes2.relayed(root)) != null; ) {
            root = next.getRoot();
        }
        int home = System.identityHashCode(root);
        int free = home;
        for (int i = 0; i < PROBES; i++) {
            FjbpfRoots2 entry = TABLE[(home + i) & (SIZE - 1)];
            CountedCompleter<?> held = entry == null ? null : entry.get();
            if (held == root) {
                return entry.type;
            } else if (held == null || held.isDone()) {
                free = home + i;
            }
        }
        // The root runs on the thread that started the operation. If it ran before the hooks went in,
        // one of the operation's lambdas is the next best label.
        int starter = executing && task == root ? Natives2.callerType() : 0;
        int type = starter != 0 ? starter : FjbpfTypes2.inside(root, MAX_PIPELINE);
        TABLE[free & (SIZE - 1)] = new FjbpfRoots2(root, type);
        return type;
    }
}
