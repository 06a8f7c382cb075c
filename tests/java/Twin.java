import java.lang.instrument.ClassFileTransformer;
import java.lang.instrument.Instrumentation;
import java.lang.instrument.UnmodifiableClassException;
import java.security.ProtectionDomain;
import java.util.Arrays;

/** An agent that retransforms the classes that fjbpf would, and changes nothing. It shows what that alone costs a JVM. */
public final class Twin implements ClassFileTransformer {
    private static final String HOOKED = "java.util.concurrent.(ForkJoin(Task|Pool|Pool.WorkQueue)|CountedCompleter|CompletableFuture)|Steady(.Sum)?";
    private static Instrumentation instrumentation;

    @Override
    public byte[] transform(ClassLoader loader, String name, Class<?> old, ProtectionDomain domain, byte[] bytes) {
        return old == null ? null : bytes.clone();
    }

    /** Does nothing unless the agent was loaded. */
    static void retransform() {
        try {
            if (instrumentation != null) {
                Class<?>[] all = instrumentation.getAllLoadedClasses();
                instrumentation.retransformClasses(Arrays.stream(all).filter(it -> it.getName().matches(HOOKED)).toArray(Class<?>[]::new));
            }
        } catch (UnmodifiableClassException e) {
            throw new IllegalStateException(e);
        }
    }

    public static void premain(String options, Instrumentation given) {
        instrumentation = given;
        instrumentation.addTransformer(new Twin(), true);
    }
}
