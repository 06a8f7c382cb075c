import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.RecursiveAction;
import java.util.concurrent.RecursiveTask;
import java.util.concurrent.atomic.LongAdder;

/** Task types that are hard to tell apart, each timing its own work with the thread's CPU clock. */
@SuppressWarnings("serial")
public final class Shares {
    private static final Map<String, LongAdder> CPU = new ConcurrentHashMap<>();
    private static final int UNIT = 150_000;

    static void work(Object task, int units) {
        long before = Stage.threadCpu();
        Stage.burn(units * UNIT);
        long spent = Stage.threadCpu() - before;
        CPU.computeIfAbsent(task.getClass().getName(), name -> new LongAdder()).add(spent);
    }

    /** Its subclasses leave no trace on the stack. */
    abstract static class Sized extends RecursiveTask<Integer> {
        final int units;

        Sized(int units) {
            this.units = units;
        }

        @Override
        protected Integer compute() {
            work(this, units);
            return units;
        }
    }

    static final class Heavy extends Sized {
        Heavy() {
            super(7);
        }
    }

    static final class Light extends Sized {
        Light() {
            super(2);
        }
    }

    /** Shares its body, and is taken back and called directly. */
    static final class TakenBack extends Sized {
        TakenBack() {
            super(4);
        }
    }

    /** Has its own body, and is taken back and called directly. */
    static final class Own extends RecursiveAction {
        @Override
        protected void compute() {
            work(this, 5);
        }
    }

    abstract static class Template extends RecursiveAction {
        abstract void step();

        @Override
        protected void compute() {
            step();
        }
    }

    /** Shares its body, and the pool never sees it. */
    static final class NeverForked extends Template {
        @Override
        void step() {
            work(this, 3);
        }
    }

    static final class Parent extends Template {
        @Override
        void step() {
            Heavy heavy = new Heavy();
            Light light = new Light();
            TakenBack takenBack = new TakenBack();
            Own own = new Own();
            heavy.fork();
            light.fork();
            takenBack.fork();
            own.fork();
            if (own.tryUnfork()) {
                own.compute();
            } else {
                own.join();
            }
            if (takenBack.tryUnfork()) {
                takenBack.compute();
            } else {
                takenBack.join();
            }
            new NeverForked().compute();
            work(this, 2);
            light.join();
            heavy.join();
        }
    }

    static void round(ForkJoinPool pool) {
        pool.invoke(new RecursiveAction() {
            @Override
            protected void compute() {
                invokeAll(new Parent(), new Parent());
            }
        });
    }

    public static void main(String[] args) {
        ForkJoinPool pool = new ForkJoinPool(2);
        // Linking the first lambda takes JDK 8 some 50 ms, which a task would spend outside its timing.
        work(pool, 0);
        if (args[0].equals("late")) {
            round(pool);
        }
        Stage.pause("ready");
        CPU.clear();
        for (long end = Stage.after(1.2); Stage.before(end); ) {
            round(pool);
        }
        CPU.forEach((type, cpu) -> System.out.println(type + "=" + cpu));
        Stage.pause("done");
    }
}
