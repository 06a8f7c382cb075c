import java.util.List;
import java.util.Map;
import java.util.concurrent.RecursiveTask;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/** Short calls of every sort, so that samples land in prologues, stubs and intrinsics. Runs for its argument's seconds. */
@SuppressWarnings("serial")
public final class Streams {
    static final class Fib extends RecursiveTask<Integer> {
        final int n;

        Fib(int n) {
            this.n = n;
        }

        @Override
        protected Integer compute() {
            if (n < 2) {
                return n;
            }
            Fib left = new Fib(n - 1);
            left.fork();
            return new Fib(n - 2).compute() + left.join();
        }
    }

    static void round() {
        List<String> words = IntStream.range(0, 3000).parallel().mapToObj(i -> "w" + i * 7919 % 1009).collect(Collectors.toList());
        Map<Integer, List<String>> groups =
                words.parallelStream().filter(word -> !word.contains("13")).sorted().collect(Collectors.groupingBy(String::length));
        double sum = words.parallelStream().flatMapToInt(String::chars).mapToDouble(Math::log).sum();
        Stage.sink = groups.size() + (long) sum + new Fib(17).invoke();
    }

    public static void main(String[] args) {
        System.setProperty("java.util.concurrent.ForkJoinPool.common.parallelism", "2");
        for (long end = Stage.after(Double.parseDouble(args[0])); Stage.before(end); ) {
            round();
        }
    }
}
