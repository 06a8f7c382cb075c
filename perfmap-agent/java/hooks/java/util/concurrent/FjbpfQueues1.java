package java.util.concurrent;

import fjbpf.agent.Natives1;
import java.util.Arrays;

/**
 * Reads a pool's queues, on the agent's own thread, so that the workers pay nothing for it.
 *
 * <p>A submission queue is first in, first out. So the newest task in one is marked, and has waited for as
 * long as the queue's base has not passed it.
 */
final class FjbpfQueues1 {
    private static final int SIZE = 256;
    private static final FjbpfQueues1[] BY_POOL = new FjbpfQueues1[SIZE];
    /** After a longer gap the hooks were off, and what was known is stale. */
    private static final long MAX_GAP = 2_000_000_000L;

    private final int id;
    private long lastRead;
    private boolean wasEmpty;
    /** By the queue's index: the marked task's position, and when it was marked or else 0. */
    private int[] marks = {};
    private long[] markedAt = {};

    private FjbpfQueues1(int id, long now) {
        this.id = id;
        lastRead = now;
    }

    static void read(ForkJoinPool pool, int id) {
        long now = System.nanoTime();
        FjbpfQueues1 known = BY_POOL[id % SIZE];
        if (known == null || known.id != id || now - known.lastRead > MAX_GAP) {
            known = new FjbpfQueues1(id, now);
            BY_POOL[id % SIZE] = known;
        }
        Object[] queues = FjbpfFields1.queues(pool);
        if (queues != null) {
            known.read(queues, now);
        }
    }

    private void read(Object[] queues, long now) {
        if (marks.length < queues.length) {
            marks = Arrays.copyOf(marks, queues.length);
            markedAt = Arrays.copyOf(markedAt, queues.length);
        }
        int queued = 0;
        int submitted = 0;
        long waited = 0;
        for (int i = 0; i < queues.length; i++) {
            Object queue = queues[i];
            // The top first: read the other way round, a busy queue would seem deeper than it ever was.
            int top = queue == null ? 0 : FjbpfFields1.top(queue);
            int base = queue == null ? 0 : FjbpfFields1.base(queue);
            int depth = Math.max(top - base, 0);
            if (i % 2 == 1) {
                queued += depth;
            } else if (depth > 0 && markedAt[i] != 0 && marks[i] - base > 0) {
                submitted += depth;
                waited = Math.max(waited, now - markedAt[i]);
            } else {
                submitted += depth;
                marks[i] = top;
                markedAt[i] = depth > 0 ? now : 0;
            }
        }
        boolean isEmpty = queued == 0 && submitted == 0;
        if (!isEmpty || !wasEmpty) {
            Natives1.queues(id, queued, submitted, waited, now - lastRead);
        }
        wasEmpty = isEmpty;
        lastRead = now;
    }
}
