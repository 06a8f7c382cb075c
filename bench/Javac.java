import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.stream.Stream;
import javax.tools.ToolProvider;

/** Compiles JDK 8's java.util packages inside this JVM, over and over. Its stacks are deep, and hardly two are alike. */
public final class Javac implements Callable<Long> {
    private final String[] arguments;

    public Javac() throws Exception {
        Path sources = Paths.get(System.getProperty("sources"));
        List<String> words = new ArrayList<>(Arrays.asList("-source", "8", "-target", "8", "-XDignore.symbol.file", "-nowarn", "-proc:none"));
        words.addAll(Arrays.asList("-bootclasspath", System.getProperty("runtime"), "-d", sources.toString()));
        for (String directory : new String[] {"java/util/concurrent", "java/util/stream"}) {
            try (Stream<Path> files = Files.list(sources.resolve(directory))) {
                files.map(Path::toString).filter(name -> name.endsWith(".java")).forEach(words::add);
            }
        }
        arguments = words.toArray(new String[0]);
    }

    @Override
    public Long call() {
        if (ToolProvider.getSystemJavaCompiler().run(null, null, null, arguments) != 0) {
            throw new IllegalStateException("javac failed");
        }
        return 1L;
    }
}
