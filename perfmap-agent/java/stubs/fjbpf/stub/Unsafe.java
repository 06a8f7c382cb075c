package fjbpf.stub;

/** Stands for the JDK's own Unsafe, whose names differ by version. The agent renames it on loading. */
public abstract class Unsafe {
    private Unsafe() {}

    public static native Unsafe getUnsafe();

    public abstract long objectFieldOffset(java.lang.reflect.Field field);

    public abstract Object getReference(Object holder, long offset);

    public abstract int getInt(Object holder, long offset);

    public abstract int getIntVolatile(Object holder, long offset);

    public abstract long getLong(Object holder, long offset);

    public abstract int getAndAddInt(Object holder, long offset, int delta);

    public abstract long getAndAddLong(Object holder, long offset, long delta);

    public abstract void putLong(Object holder, long offset, long value);

    public abstract void putIntRelease(Object holder, long offset, int value);
}
