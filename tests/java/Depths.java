/** Spends as long at the end of a deep stack as on a shallow one, changing over many times between two samples. */
public final class Depths {
    static long dive(int depth, long a, long b, long c, long d) {
        if (depth > 0) {
            return dive(depth - 1, b, c, d, a) + 1;
        }
        deep();
        return a;
    }

    static void deep() {
        Stage.burn(20_000);
    }

    static void shallow() {
        Stage.burn(20_000);
    }

    public static void main(String[] args) {
        Stage.repeat(() -> {
            dive(4000, 1, 2, 3, 4);
            shallow();
        }, () -> "");
    }
}
