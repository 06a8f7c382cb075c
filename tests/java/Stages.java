import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.RecursiveAction;

/**
 * A serial task, and then a long task beside eight short ones, each with a set CPU time. The arguments are how many times as fast the
 * long task is, and the short ones. They are long enough for the JVM's own CPU time outside them to count for little.
 */
@SuppressWarnings("serial")
public final class Stages {
    static double longFactor;
    static double shortFactor;

    static final class LongPart extends RecursiveAction {
        @Override
        protected void compute() {
            Ailments.spin((long) (900_000 / longFactor));
        }
    }

    static final class ShortPart extends RecursiveAction {
        @Override
        protected void compute() {
            Ailments.spin((long) (180_000 / shortFactor));
        }
    }

    static final class Job extends RecursiveAction {
        @Override
        protected void compute() {
            Ailments.spin(300_000);
            RecursiveAction[] parts = new RecursiveAction[9];
            for (int i = 0; i < parts.length; i++) {
                parts[i] = i == 0 ? new LongPart() : new ShortPart();
                parts[i].fork();
            }
            for (RecursiveAction part : parts) part.join();
        }
    }

    public static void main(String[] args) {
        longFactor = Double.parseDouble(args[0]);
        shortFactor = Double.parseDouble(args[1]);
        ForkJoinPool pool = new ForkJoinPool(1);
        Waits.await(pool.submit(() -> Ailments.spin(1000)));
        Stage.pause("ready");
        Waits.await(pool.submit(new Job()));
        Stage.pause("done");
    }
}
