package java.util.concurrent;

import fjbpf.agent.Natives2;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.List;

/**
 * Reads a pool's queues, on the agent's own thread, so that the workers pay nothing for it.
 *
 * <p>A submission queue is first in, first out. So each reading marks the newest task in one, which has waited
 * since then for as long as the queue's base has not passed it.
 */
final class FjbpfQueues2 {
    private static final int SIZE = 256;
    private static final int MAX_MARKS = 1024;
    private static final FjbpfQueues2[] BY_POOL = new FjbpfQueues2[SIZE];
    /** After a longer gap the hooks were off, and what was known is stale. */
    private static final long MAX_GAP = 2_000_000_000L;
    /** Empty queues are told this often, so that any second of a run shows that they were read. */
    private static final long REPEAT_EMPTY = 400_000_000L;

    private final int id;
    private long lastRead;
    private long lastTold;
    private boolean wasEmpty;
    private int lastParallelism;
    /** For each submission queue, oldest first: its top at a reading, and the time. */
    private final List<ArrayDeque<long[]>> marks = new ArrayList<>();

    private FjbpfQueues2(int id, long now) {
        this.id = id;
        lastRead = now;
    }

    static void read(ForkJoinPool pool, int id) {
        long now = System.nanoTime();
        FjbpfQueues2 known = BY_POOL[id % SIZE];
        if (known == null || known.id != id || now - known.lastRead > MAX_GAP) {
            known = new FjbpfQueues2(id, now);
            BY_POOL[id % SIZE] = known;
        }
        Object[] queues = FjbpfFields2.queues(pool);
        if (queues != null) {
            known.read(queues, FjbpfFields2.parallelism(pool), now);
        }
    }

    private void read(Object[] queues, int parallelism, long now) {
        while (2 * marks.size() < queues.length) {
            marks.add(new ArrayDeque<long[]>(1));
        }
        int queued = 0;
        int submitted = 0;
        long waited = 0;
        for (int i = 0; i < queues.length; i++) {
            Object queue = queues[i];
            // The top first: read the other way round, a busy queue would seem deeper than it ever was.
            int top = queue == null ? 0 : FjbpfFields2.top(queue);
            int base = queue == null ? 0 : FjbpfFields2.base(queue);
            int depth = Math.max(top - base, 0);
            if (i % 2 == 1) {
                queued += depth;
            } else {
                submitted += depth;
                waited = Math.max(waited, mark(marks.get(i / 2), base, depth, now));
            }
        }
        boolean isEmpty = queued == 0 && submitted == 0;
        if (!isEmpty || !wasEmpty || parallelism != lastParallelism || now - lastTold >= REPEAT_EMPTY) {
            Natives2.queues(id, queued, submitted, parallelism, waited, now - lastRead);
            lastTold = now;
        }
        wasEmpty = isEmpty;
        lastParallelism = parallelism;
        lastRead = now;
    }

    /** Returns the age of the oldest mark that is still in the queue. */
    private static long mark(ArrayDeque<long[]> marks, int base, int depth, long now) {
        while (!marks.isEmpty() && (depth == 0 || (int) marks.getFirst()[0] - base <= 0)) {
            marks.removeFirst();
        }
        int top = base + depth;
        if (depth > 0 && marks.size() < MAX_MARKS && (marks.isEmpty() || (int) marks.getLast()[0] != top)) {
            marks.addLast(new long[] {top, now});
        }
        return marks.isEmpty() ? 0 : now - marks.getFirst()[1];
    }
}
