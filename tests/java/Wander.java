import java.util.Random;

/** Has a new stack at nearly every sample, each at the end of one long chain of calls with long names. */
public final class Wander {
    private static final Random RANDOM = new Random(1);

    static void aMethodWhoseNameIsAsLongAsThoseOfLargeProgramsAreWithTheirPackages(int depth, long end) {
        if (depth > 0) {
            aMethodWhoseNameIsAsLongAsThoseOfLargeProgramsAreWithTheirPackages(depth - 1, end);
            return;
        }
        while (Stage.before(end)) {
            left(16);
        }
    }

    static void left(int depth) {
        if (depth == 0) {
            Stage.burn(1000);
        } else if (RANDOM.nextBoolean()) {
            left(depth - 1);
        } else {
            right(depth - 1);
        }
    }

    static void right(int depth) {
        left(depth);
    }

    public static void main(String[] args) {
        aMethodWhoseNameIsAsLongAsThoseOfLargeProgramsAreWithTheirPackages(400, Stage.after(Double.parseDouble(args[0])));
    }
}
