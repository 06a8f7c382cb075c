import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.RecursiveAction;
import java.util.concurrent.atomic.AtomicReferenceArray;
import java.util.concurrent.atomic.LongAdder;
import java.util.concurrent.locks.LockSupport;

/** Pairs of tasks that wake each other as fast as they can, and then a storm of steals. */
@SuppressWarnings("serial")
public final class Storm {
    private static final int PAIRS = 4;
    private static final Map<String, LongAdder> FIGURES = new ConcurrentHashMap<>();

    static void add(String what, long figure) {
        FIGURES.computeIfAbsent(what, name -> new LongAdder()).add(figure);
    }

    static final class Table {
        final AtomicReferenceArray<Thread> players = new AtomicReferenceArray<>(2);
        volatile int turn;

        void hit(int me) {
            players.set(me, Thread.currentThread());
            while (turn != me) {
                LockSupport.park();
            }
            turn = 1 - me;
            LockSupport.unpark(players.get(1 - me));
        }
    }

    /** The time that the kernel says this thread has been awake, and how often it has gone to sleep. */
    static long[] accounts() {
        try {
            Thread.yield();
            String[] times = Files.readAllLines(Paths.get("/proc/thread-self/schedstat")).get(0).split(" ");
            long sleeps = 0;
            for (String line : Files.readAllLines(Paths.get("/proc/thread-self/status"))) {
                sleeps += line.startsWith("voluntary") ? Long.parseLong(line.split("\\s+")[1]) : 0;
            }
            return new long[] {Long.parseLong(times[0]) + Long.parseLong(times[1]), sleeps};
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    abstract static class Player extends RecursiveAction {
        Table table;

        abstract void play(int rallies);

        @Override
        protected void compute() {
            long[] before = accounts();
            long start = System.nanoTime();
            play(80_000);
            long[] after = accounts();
            long asleep = System.nanoTime() - start - (after[0] - before[0]);
            add("asleep " + getClass().getName(), asleep);
            add("sleeps " + getClass().getName(), after[1] - before[1]);
        }
    }

    /** Now and then it also sleeps in another place, which must not be lost among the parks. */
    static final class Ping extends Player {
        @Override
        void play(int rallies) {
            long napped = 0;
            for (int i = 1; i <= rallies; i++) {
                table.hit(0);
                napped += i % 4000 == 0 ? nap() : 0;
            }
            add("napped", napped);
        }

        /** The time that it then waits for a CPU is no part of the sleep. */
        static long nap() {
            long before = Stage.clock();
            try {
                Thread.sleep(12);
            } catch (InterruptedException e) {
                throw new IllegalStateException(e);
            }
            return Math.max(12_000_000, Stage.clock() - before);
        }
    }

    static final class Pong extends Player {
        @Override
        void play(int rallies) {
            for (int i = 0; i < rallies; i++) {
                table.hit(1);
            }
        }
    }

    static final class Loot extends RecursiveAction {
        final CountDownLatch taken;

        Loot(CountDownLatch taken) {
            this.taken = taken;
        }

        @Override
        protected void compute() {
            taken.countDown();
        }
    }

    /** Never runs what it forks, so all of that is stolen. */
    static final class Victim extends RecursiveAction {
        @Override
        protected void compute() {
            long start = System.nanoTime();
            for (int round = 0; round < 300; round++) {
                CountDownLatch taken = new CountDownLatch(1000);
                for (int i = 0; i < 1000; i++) {
                    new Loot(taken).fork();
                }
                while (taken.getCount() > 0) {
                    Thread.yield();
                }
            }
            System.out.println("steals=300000\nelapsed steals=" + (System.nanoTime() - start));
        }
    }

    public static void main(String[] args) {
        ForkJoinPool pool = new ForkJoinPool(2 * PAIRS);
        accounts();
        Stage.runQueueTime();
        Stage.pause("ready");
        List<Player> players = new ArrayList<>();
        long start = System.nanoTime();
        for (int i = 0; i < PAIRS; i++) {
            Table table = new Table();
            for (Player player : new Player[] {new Ping(), new Pong()}) {
                player.table = table;
                players.add(player);
                pool.execute(player);
            }
        }
        players.forEach(Waits::await);
        add("elapsed", System.nanoTime() - start);
        FIGURES.forEach((what, figure) -> System.out.println(what + "=" + figure));
        Waits.await(pool.submit(new Victim()));
        Stage.pause("done");
    }
}
