//! Lists the types that a file declares. Those of the JDK have its names, and its fields in its order, which async-profiler's reader takes for granted.

/// A type's id. 0 and 1 are those of the metadata and of the constants.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Type {
    Boolean = 2,
    Int,
    Long,
    Text,
    Label,
    Category,
    Timestamp,
    Timespan,
    DataAmount,
    Thread,
    ThreadGroup,
    Class,
    ClassLoader,
    Package,
    Symbol,
    Method,
    Tier,
    StackFrame,
    StackTrace,
    ThreadState,
    ExecutionSample,
    ThreadPark,
    MonitorEnter,
    MonitorWait,
    ThreadSleep,
    AllocationSample,
    GcPause,
    VmOperation,
    JvmInformation,
    ActiveSetting,
    OtherWait,
    VirtualWait,
    SlowCall,
    Alive,
    Unfreed,
}

pub struct Declaration {
    pub id: Type,
    pub name: &'static str,
    pub kind: Kind,
    pub fields: &'static [Field],
}

pub enum Kind {
    Plain,
    /// It stands for the value of its only field.
    Simple,
    Annotation,
    /// With its label and its category.
    Event(&'static str, &'static [&'static str]),
}

/// Its name, its label, its type, and how that is held.
pub struct Field(pub &'static str, pub &'static str, pub Type, pub Held);

pub enum Held {
    Inline,
    /// As the key of a constant.
    Key,
    Array,
    /// Inline, with an annotation that gives its unit.
    Unit(Type, &'static str),
}

use Held::{Array, Inline, Key, Unit};
use Kind::{Annotation, Event, Plain, Simple};
use Type::*;

const START: Field = Field("startTime", "Start Time", Long, Unit(Timestamp, "TICKS"));
const DURATION: Field = Field("duration", "Duration", Long, Unit(Timespan, "TICKS"));
const THREAD: Field = Field("eventThread", "Event Thread", Thread, Key);
const STACK: Field = Field("stackTrace", "Stack Trace", StackTrace, Key);
const MONITOR: Field = Field("monitorClass", "Monitor Class", Class, Key);
const ADDRESS: Field = Field("address", "Address", Long, Inline);
const NAME: Field = Field("name", "Name", Text, Inline);
const SYMBOL: Field = Field("name", "Name", Symbol, Key);
const MODIFIERS: Field = Field("modifiers", "Access Modifiers", Int, Inline);
const VALUE: Field = Field("value", "", Text, Inline);
const KIND: Field = Field("kind", "Kind", Text, Inline);
#[rustfmt::skip]
const ALLOCATED: &[Field] = &[
    START, THREAD, STACK,
    Field("objectClass", "Object Class", Class, Key),
    Field("weight", "Sample Weight", Long, Unit(DataAmount, "BYTES")),
];
const APPLICATION: &[&str] = &["Java Application"];
const JVM: &str = "Java Virtual Machine";

const fn declare(id: Type, name: &'static str, kind: Kind, fields: &'static [Field]) -> Declaration {
    Declaration { id, name, kind, fields }
}

#[rustfmt::skip]
pub const TYPES: &[Declaration] = &[
    declare(Boolean, "boolean", Plain, &[]),
    declare(Int, "int", Plain, &[]),
    declare(Long, "long", Plain, &[]),
    declare(Text, "java.lang.String", Plain, &[]),
    declare(Label, "jdk.jfr.Label", Annotation, &[VALUE]),
    declare(Category, "jdk.jfr.Category", Annotation, &[Field("value", "", Text, Array)]),
    declare(Timestamp, "jdk.jfr.Timestamp", Annotation, &[VALUE]),
    declare(Timespan, "jdk.jfr.Timespan", Annotation, &[VALUE]),
    declare(DataAmount, "jdk.jfr.DataAmount", Annotation, &[VALUE]),
    declare(Thread, "java.lang.Thread", Plain, &[
        Field("osName", "OS Thread Name", Text, Inline),
        Field("osThreadId", "OS Thread Id", Long, Inline),
        Field("javaName", "Java Thread Name", Text, Inline),
        Field("javaThreadId", "Java Thread Id", Long, Inline),
        Field("group", "Java Thread Group", ThreadGroup, Key),
    ]),
    declare(ThreadGroup, "jdk.types.ThreadGroup", Plain, &[Field("parent", "Parent", ThreadGroup, Key), NAME]),
    declare(Class, "java.lang.Class", Plain, &[
        Field("classLoader", "Class Loader", ClassLoader, Key),
        SYMBOL,
        Field("package", "Package", Package, Key),
        MODIFIERS,
    ]),
    declare(ClassLoader, "jdk.types.ClassLoader", Plain, &[Field("type", "Type", Class, Key), SYMBOL]),
    declare(Package, "jdk.types.Package", Plain, &[SYMBOL]),
    declare(Symbol, "jdk.types.Symbol", Simple, &[Field("string", "String", Text, Inline)]),
    declare(Method, "jdk.types.Method", Plain, &[
        Field("type", "Type", Class, Key),
        SYMBOL,
        Field("descriptor", "Descriptor", Symbol, Key),
        MODIFIERS,
        Field("hidden", "Hidden", Boolean, Inline),
    ]),
    declare(Tier, "jdk.types.FrameType", Simple, &[Field("description", "Description", Text, Inline)]),
    declare(StackFrame, "jdk.types.StackFrame", Plain, &[
        Field("method", "Java Method", Method, Key),
        Field("lineNumber", "Line Number", Int, Inline),
        Field("bytecodeIndex", "Bytecode Index", Int, Inline),
        Field("type", "Frame Type", Tier, Key),
    ]),
    declare(StackTrace, "jdk.types.StackTrace", Plain, &[
        Field("truncated", "Truncated", Boolean, Inline),
        Field("frames", "Stack Frames", StackFrame, Array),
    ]),
    declare(ThreadState, "jdk.types.ThreadState", Simple, &[NAME]),
    declare(ExecutionSample, "jdk.ExecutionSample", Event("Method Profiling Sample", &[JVM, "Profiling"]), &[
        START,
        Field("sampledThread", "Thread", Thread, Key),
        STACK,
        Field("state", "Thread State", ThreadState, Key),
    ]),
    declare(ThreadPark, "jdk.ThreadPark", Event("Java Thread Park", APPLICATION), &[
        START, DURATION, THREAD, STACK,
        Field("parkedClass", "Class Parked On", Class, Key),
        Field("timeout", "Park Timeout", Long, Unit(Timespan, "NANOSECONDS")),
        Field("until", "Park Until", Long, Unit(Timestamp, "MILLISECONDS_SINCE_EPOCH")),
        ADDRESS,
    ]),
    declare(MonitorEnter, "jdk.JavaMonitorEnter", Event("Java Monitor Blocked", APPLICATION), &[
        START, DURATION, THREAD, STACK, MONITOR,
        Field("previousOwner", "Previous Monitor Owner", Thread, Key),
        ADDRESS,
    ]),
    declare(MonitorWait, "jdk.JavaMonitorWait", Event("Java Monitor Wait", APPLICATION), &[
        START, DURATION, THREAD, STACK, MONITOR,
        Field("notifier", "Notifier Thread", Thread, Key),
    ]),
    declare(ThreadSleep, "jdk.ThreadSleep", Event("Java Thread Sleep", APPLICATION), &[START, DURATION, THREAD, STACK]),
    declare(AllocationSample, "jdk.ObjectAllocationSample", Event("Object Allocation Sample", APPLICATION), ALLOCATED),
    declare(GcPause, "jdk.GCPhasePause", Event("GC Phase Pause", &[JVM, "GC", "Phases"]), &[
        START, DURATION, THREAD,
        Field("gcId", "GC Identifier", Int, Inline),
        NAME,
    ]),
    declare(VmOperation, "jdk.ExecuteVMOperation", Event("VM Operation", &[JVM, "Runtime"]), &[
        START, DURATION, THREAD,
        Field("operation", "Operation", Text, Inline),
    ]),
    declare(JvmInformation, "jdk.JVMInformation", Event("JVM Information", &[JVM]), &[
        START,
        Field("jvmVersion", "JVM Version", Text, Inline),
        Field("javaArguments", "Java Application Arguments", Text, Inline),
        Field("pid", "Process Identifier", Long, Inline),
    ]),
    declare(ActiveSetting, "jdk.ActiveSetting", Event("Recording Setting", &["Flight Recorder"]), &[
        START, DURATION, THREAD,
        Field("id", "Event Id", Long, Inline),
        Field("name", "Setting Name", Text, Inline),
        Field("value", "Setting Value", Text, Inline),
    ]),
    declare(OtherWait, "fjbpf.Wait", Event("I/O and Other Waits", &["fjbpf"]), &[
        START, DURATION, THREAD, STACK, KIND,
        Field("on", "File or Peer", Text, Inline),
    ]),
    declare(VirtualWait, "fjbpf.VirtualThreadWait", Event("Waits of Virtual Threads", &["fjbpf"]), &[
        START, DURATION, THREAD, STACK, KIND,
        Field("waited", "Estimated Time of All Threads", Long, Unit(Timespan, "NANOSECONDS")),
    ]),
    declare(SlowCall, "fjbpf.SlowCall", Event("Slow Call", &["fjbpf"]), &[
        START, DURATION, THREAD,
        Field("method", "Method", Text, Inline),
        Field("virtualThread", "Virtual Thread", Text, Inline),
    ]),
    declare(Alive, "fjbpf.LiveObjects", Event("Objects Still Alive", &["fjbpf"]), ALLOCATED),
    declare(Unfreed, "fjbpf.UnfreedMemory", Event("Unfreed Native Memory", &["fjbpf"]), ALLOCATED),
];
