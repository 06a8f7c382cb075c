package fjbpf.stub;

import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;

/** Stands for the JDK's annotation that keeps the JIT from copying a method into its callers. */
@Retention(RetentionPolicy.RUNTIME)
public @interface DontInline {}
