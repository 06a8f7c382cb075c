import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.Callable;
import one.profiler.AsyncProfiler;

/** A long-lived JVM that obeys one command a line, and ends each answer with a line that holds a dot. */
public final class Driver {
    private static final Map<String, Callable<Long>> PROGRAMS = new HashMap<>();

    /** Repeats a program, which returns how many tasks it ran, and gives the nanoseconds that passed for each. */
    static double run(String name, long millis) throws Exception {
        if (!PROGRAMS.containsKey(name)) {
            PROGRAMS.put(name, Programs.named(name));
        }
        Callable<Long> program = PROGRAMS.get(name);
        long tasks = 0;
        long start = System.nanoTime();
        do {
            tasks += program.call();
        } while (System.nanoTime() - start < millis * 1_000_000);
        return (double) (System.nanoTime() - start) / tasks;
    }

    static Object answer(String[] words) throws Exception {
        switch (words[0]) {
            case "run":
                return run(words[1], Long.parseLong(words[2]));
            case "used":
                return Room.used(words[1]);
            case "threads":
                return Room.startThreads(Integer.parseInt(words[1]));
            case "loop-tid":
                return Stalls.tid();
            case "stalls":
            case "uncounted-stalls":
                return Stalls.run(words[0].equals("stalls"), Integer.parseInt(words[1]), Long.parseLong(words[2]));
            case "async-profiler":
                return AsyncProfiler.getInstance().execute(words[1]).trim();
            default:
                throw new IllegalArgumentException(words[0]);
        }
    }

    public static void main(String[] args) {
        BufferedReader commands = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        try {
            for (String line = commands.readLine(); line != null; line = commands.readLine()) {
                System.out.println(answer(line.split(" ")) + "\n.");
            }
        } catch (Exception | LinkageError e) {
            e.printStackTrace();
        }
        System.exit(0);
    }
}
