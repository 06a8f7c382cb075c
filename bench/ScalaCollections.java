import java.util.concurrent.Callable;
import scala.collection.parallel.mutable.ParArray;

/** A map, a count and a fold of Scala's parallel collections, on its default pool. */
public final class ScalaCollections implements Callable<Long> {
    private final ParArray<Long> numbers;

    public ScalaCollections() {
        Long[] values = new Long[20_000];
        java.util.Arrays.setAll(values, i -> (long) i);
        numbers = ParArray.handoff(values);
    }

    static Long score(Long n) {
        return n + Programs.work(Programs.MICRO);
    }

    static Object isLucky(Long n) {
        return (n + Programs.work(Programs.MICRO / 4)) % 7 == 0;
    }

    @Override
    public Long call() {
        ParArray<Long> scores = numbers.map(ScalaCollections::score);
        Programs.sink += scores.count(ScalaCollections::isLucky) + scores.<Long>fold(0L, Long::sum);
        return (long) numbers.size();
    }
}
