import java.lang.management.GarbageCollectorMXBean;
import java.lang.management.ManagementFactory;
import java.lang.ref.WeakReference;
import java.util.Arrays;

/** What it costs to tell short-lived tasks apart, when no field can be added to them. */
public final class Identity {
    private static final int TASKS = 20_000_000;
    private static final Node[] TABLE = new Node[1 << 22];
    static volatile Object escaped;
    static int sink;

    /** What an exact table would hold for each task that may yet be joined. Dead ones go at the next insertion. */
    static final class Node extends WeakReference<Object> {
        final long id;
        final Node next;

        Node(Object task, long id, Node next) {
            super(task);
            this.id = id;
            this.next = next;
        }
    }

    static long paused() {
        return ManagementFactory.getGarbageCollectorMXBeans().stream()
                .mapToLong(GarbageCollectorMXBean::getCollectionTime).sum();
    }

    static void measure(String name, int way) {
        long pausedBefore = paused();
        long start = System.nanoTime();
        for (int i = 0; i < TASKS; i++) {
            Object task = new long[4];
            escaped = task;
            int hash = way > 0 ? System.identityHashCode(task) : 0;
            if (way > 1) {
                Node first = TABLE[hash & (TABLE.length - 1)];
                TABLE[hash & (TABLE.length - 1)] = new Node(task, i, first == null || first.get() == null ? null : first);
            }
            sink += hash;
        }
        System.out.printf("%-28s %5d ns a task, of which GC %d ns%n", name, (System.nanoTime() - start) / TASKS,
                (paused() - pausedBefore) * 1_000_000 / TASKS);
    }

    public static void main(String[] args) {
        measure("no identity", 0);
        measure("identity hash", 1);
        measure("hash and weak reference", 2);
        int[] hashes = new int[1_000_000];
        Arrays.setAll(hashes, i -> System.identityHashCode(new Object()));
        System.out.println("hashes shared among a million: " + (hashes.length - Arrays.stream(hashes).distinct().count()));
    }
}
