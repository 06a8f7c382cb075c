import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import java.util.concurrent.Callable;
import java.util.stream.IntStream;

/** A parallel stream that spreads its time over many of the JDK's methods: sorting, maps and text. */
public final class Mixed implements Callable<Long> {
    static long piece(int seed) {
        int[] values = new Random(seed).ints(2_000, 0, 100_000).toArray();
        Map<String, Integer> counts = new HashMap<>();
        Map<Integer, Integer> ordered = new TreeMap<>();
        for (int value : values) {
            counts.merge(Integer.toString(value, 7), 1, Integer::sum);
            ordered.put(value, seed);
        }
        Arrays.sort(values);
        return values[0] + counts.size() + ordered.size() + Programs.work(100 * Programs.MICRO);
    }

    @Override
    public Long call() throws InterruptedException {
        Scaling.run(Programs.POOL, () -> Programs.sink += IntStream.range(0, 64).parallel().mapToLong(Mixed::piece).sum());
        return 64L;
    }
}
