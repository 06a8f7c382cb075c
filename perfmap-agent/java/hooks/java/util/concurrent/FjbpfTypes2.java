package java.util.concurrent;

import static java.util.concurrent.FjbpfFields2.U;

import fjbpf.agent.Natives2;
import java.lang.ref.WeakReference;
import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.util.Arrays;

/**
 * Gives each task a type id. An instance is what is known of one class, held weakly so that it can unload.
 *
 * <p>The table is racy on purpose: a lost entry is made again, and gets the same id.
 */
final class FjbpfTypes2 extends WeakReference<Class<?>> {
    private static final int SIZE = 8 * 1024;
    private static final int PROBES = 8;
    private static final FjbpfTypes2[] TABLE = new FjbpfTypes2[SIZE];

    /** The fields in which the JDK's adapters, futures, virtual threads and streams keep the user's code. */
    private static final String WRAPPING_FIELDS =
            " runnable callable fn task cont target action consumer sink op helper previousStage"
                    + " comparator function transformer ";

    /** Libraries' classes that do the same, and their fields from the most to the least telling. */
    private static final String[] LIBRARIES = {
        "scala.collection.parallel.", "scala.concurrent.impl.", "clojure.core.reducers$",
        "akka.dispatch.", "akka.actor.ActorCell", "org.apache.pekko.dispatch.", "org.apache.pekko.actor.ActorCell",
    };

    private static final String[] LIBRARY_FIELDS = {
        "body", "actor", "_actor", "runnable", "_fun", "f", "pred", "pf", "op", "seqop", "inner", "ft", "reducef", "f1",
    };

    private static final int MAX_WRAPPING = 8;

    /** Null in the user's own classes. */
    private final long[] wrapped;

    private final boolean isLibrary;

    private int id;

    private FjbpfTypes2(Class<?> cls) {
        super(cls);
        isLibrary = isLibrary(cls.getName());
        wrapped = isLibrary || cls.getClassLoader() == null ? wrappingFields(cls, isLibrary) : null;
    }

    static void initialise() {}

    /** What is known of the task's class, or null if its type depends on what is inside it. */
    static FjbpfTypes2 ofPlain(ForkJoinTask<?> task) {
        FjbpfTypes2 type = forClass(task.getClass());
        return type.wrapped == null ? type : null;
    }

    static int of(ForkJoinTask<?> task, boolean executing) {
        FjbpfTypes2 type = forClass(task.getClass());
        if (type.wrapped == null) {
            return type.id(task);
        }
        int id = task instanceof CountedCompleter
                ? FjbpfRoots2.label((CountedCompleter<?>) task, executing)
                : inside(task, MAX_WRAPPING);
        return id != 0 ? id : type.id(task);
    }

    /** The type of any executor's task. It is 0 if that is all the JDK's own code. */
    static int label(Object task) {
        return inside(task, MAX_WRAPPING);
    }

    /** The virtual thread that a task mounts, or null. The task holds a lambda, which holds the thread. */
    static Thread continued(Object task) {
        long[] fields = forClass(task.getClass()).wrapped;
        Object code = fields != null && fields.length == 1 ? U.getReference(task, fields[0]) : null;
        fields = code == null ? null : forClass(code.getClass()).wrapped;
        Object held = fields != null && fields.length == 1 ? U.getReference(code, fields[0]) : null;
        boolean mounts = held instanceof Thread && FjbpfFields2.isVirtual((Thread) held) && !FjbpfFields2.holdsWithoutRunning(code, held);
        return mounts ? (Thread) held : null;
    }

    /** The type of the first of the user's objects in this one, or else of a library's, or 0. */
    static int inside(Object object, int depth) {
        FjbpfTypes2 type = forClass(object.getClass());
        if (type.wrapped == null) {
            return type.id(object);
        }
        for (int i = 0; depth > 0 && i < type.wrapped.length; i++) {
            Object inner = U.getReference(object, type.wrapped[i]);
            int id = inner == null || FjbpfFields2.holdsWithoutRunning(object, inner) ? 0 : inside(inner, depth - 1);
            if (id != 0) {
                return id;
            }
        }
        return type.isLibrary ? type.id(object) : 0;
    }

    /** The completer that one of the JDK's completers without a parent stands in for, as in parallelSort. */
    static CountedCompleter<?> relayed(CountedCompleter<?> root) {
        long[] wrapped = forClass(root.getClass()).wrapped;
        Object inner = wrapped != null && wrapped.length == 1 ? U.getReference(root, wrapped[0]) : null;
        return inner instanceof CountedCompleter ? (CountedCompleter<?>) inner : null;
    }

    int id(Object instance) {
        int known = id;
        if (known == 0) {
            known = Natives2.classType(instance.getClass());
            id = known;
        }
        return known;
    }

    private static FjbpfTypes2 forClass(Class<?> cls) {
        FjbpfTypes2 type = TABLE[System.identityHashCode(cls) & (SIZE - 1)];
        return type != null && type.get() == cls ? type : probe(cls);
    }

    private static FjbpfTypes2 probe(Class<?> cls) {
        int home = System.identityHashCode(cls);
        int free = home;
        for (int i = PROBES - 1; i >= 0; i--) {
            FjbpfTypes2 type = TABLE[(home + i) & (SIZE - 1)];
            Class<?> held = type == null ? null : type.get();
            if (held == cls) {
                return type;
            } else if (held == null) {
                free = home + i;
            }
        }
        FjbpfTypes2 type = new FjbpfTypes2(cls);
        TABLE[free & (SIZE - 1)] = type;
        return type;
    }

    private static boolean isLibrary(String name) {
        for (String prefix : LIBRARIES) {
            if (name.startsWith(prefix)) {
                return true;
            }
        }
        return false;
    }

    private static long[] wrappingFields(Class<?> cls, boolean isLibrary) {
        long[] offsets = new long[0];
        try {
            for (int rank = 0; rank < (isLibrary ? LIBRARY_FIELDS.length : 1); rank++) {
                for (Class<?> holder = cls; holder != null; holder = holder.getSuperclass()) {
                    for (Field field : holder.getDeclaredFields()) {
                        if (isWrapping(field, isLibrary ? LIBRARY_FIELDS[rank] : null)) {
                            offsets = Arrays.copyOf(offsets, offsets.length + 1);
                            offsets[offsets.length - 1] = U.objectFieldOffset(field);
                        }
                    }
                }
            }
        } catch (LinkageError | SecurityException ignored) {
            // A field's class is missing, or may not be looked at. The task keeps the library's name.
        }
        return offsets;
    }

    private static boolean isWrapping(Field field, String wanted) {
        if (Modifier.isStatic(field.getModifiers()) || field.getType().isPrimitive()) {
            return false;
        }
        String name = field.getName();
        if (wanted != null) {
            // Scala puts a private field's class before its name.
            return name.equals(wanted) || name.endsWith("$$".concat(wanted));
        }
        // It leads back to where the search has been.
        if (name.equals("val$vthread")) {
            return false;
        }
        // What an anonymous class or a lambda captured counts if it is code, not data.
        if (name.startsWith("val$") || name.startsWith("arg$")) {
            return field.getType().isInterface() || Runnable.class.isAssignableFrom(field.getType());
        }
        return WRAPPING_FIELDS.contains(" " + name + " ");
    }
}
