import java.lang.instrument.ClassFileTransformer;
import java.lang.instrument.Instrumentation;
import java.lang.instrument.UnmodifiableClassException;
import java.nio.charset.StandardCharsets;
import java.security.ProtectionDomain;
import java.util.Arrays;
import java.util.concurrent.ForkJoinTask;
import java.util.concurrent.locks.LockSupport;

/** Another agent, which keeps retransforming ForkJoinTask. Its change, to the source file's name, shows in stack traces. */
public final class Rival implements ClassFileTransformer {
    private static volatile boolean isExiting;

    @Override
    public byte[] transform(ClassLoader loader, String name, Class<?> old, ProtectionDomain domain, byte[] bytes) {
        String text = new String(bytes, StandardCharsets.ISO_8859_1).replace("ForkJoinTask.java", "TakenByRival.java");
        return old == ForkJoinTask.class ? text.getBytes(StandardCharsets.ISO_8859_1) : null;
    }

    static boolean isInPlace() {
        return ForkJoinTask.adapt(() -> Arrays.toString(new Throwable().getStackTrace()).contains("TakenByRival")).invoke();
    }

    public static void premain(String options, Instrumentation instrumentation) {
        instrumentation.addTransformer(new Rival(), true);
        Thread thread = new Thread(() -> {
            try {
                while (!isExiting) {
                    instrumentation.retransformClasses(ForkJoinTask.class);
                    if (!isInPlace()) {
                        throw new IllegalStateException("the rival's change is gone");
                    }
                    LockSupport.parkNanos(150_000_000);
                    if (!isInPlace()) {
                        throw new IllegalStateException("the rival's change was undone");
                    }
                }
            } catch (UnmodifiableClassException e) {
                throw new IllegalStateException(e);
            }
        });
        thread.setDaemon(true);
        thread.start();
        // A JVM that is exiting calls no transformer.
        Runtime.getRuntime().addShutdownHook(new Thread(() -> {
            isExiting = true;
            while (thread.isAlive()) {
                LockSupport.parkNanos(1_000_000);
            }
        }));
    }
}
