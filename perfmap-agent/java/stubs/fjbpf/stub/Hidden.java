package fjbpf.stub;

import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;

/** Stands for the JDK's annotation that keeps a method out of the program's stack traces. */
@Retention(RetentionPolicy.RUNTIME)
public @interface Hidden {}
