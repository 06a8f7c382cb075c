//! Implements just enough of the class-file format to edit method bodies. What is not edited is copied as it is.

mod code;
mod loops;
mod moves;
mod pool;
mod reader;
mod stack_map;

use anyhow::{Result, ensure};
pub use code::{Edits, Instruction, op};
pub use loops::can_loop;
pub use pool::{Member, Pool};
use reader::Reader;

const MAGIC: u32 = 0xCAFE_BABE;
const ACC_STATIC: u16 = 0x8;
const ACC_BRIDGE: u16 = 0x40;
const ACC_NATIVE: u16 = 0x100;

pub struct Class<'a> {
    head: &'a [u8],
    pub pool: Pool,
    /// Everything after the constant pool.
    body: Vec<u8>,
}

/// A method that has code.
pub struct Method<'a> {
    pub access: u16,
    pub name: &'a [u8],
    pub descriptor: &'a [u8],
    pub instructions: &'a [Instruction<'a>],
    max_locals: u16,
    /// The constant for its class.
    class: [u8; 2],
}

impl<'a> Method<'a> {
    pub fn is_static(&self) -> bool {
        self.access & ACC_STATIC != 0
    }

    /// Whether javac made it only to call another of the same name.
    pub fn is_bridge(&self) -> bool {
        self.access & ACC_BRIDGE != 0
    }

    /// Its instructions that call a method of this name, or that read or write such a field.
    pub fn uses_of(&self, name: &str, pool: &Pool) -> impl Iterator<Item = &'a Instruction<'a>> {
        let is_named = move |index| pool.member(index).is_ok_and(|member| member.name == name.as_bytes());
        self.instructions.iter().filter(move |at| at.member().is_some_and(is_named))
    }
}

impl<'a> Class<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let mut reader = Reader::new(bytes);
        ensure!(reader.u32()? == MAGIC, "not a class file");
        reader.take(4)?;
        let count = reader.u16()?;
        let pool = Pool::read(&mut reader, count)?;
        Ok(Self { head: &bytes[..8], pool, body: reader.rest().to_vec() })
    }

    pub fn major_version(&self) -> u16 {
        u16::from_be_bytes([self.head[6], self.head[7]])
    }

    /// The names of the methods that are native, or that the JDK marks as ones that its JIT may replace.
    pub fn methods_run_without_bytecode(&self) -> Result<Vec<&[u8]>> {
        let (mut reader, mut found) = (Reader::new(&self.body), Vec::new());
        skip_to_methods(&mut reader)?;
        for _ in 0..reader.u16()? {
            let (access, name, _descriptor) = (reader.u16()?, self.pool.utf8(reader.u16()?)?, reader.u16()?);
            found.extend((access & ACC_NATIVE != 0).then_some(name));
            for _ in 0..reader.u16()? {
                let (kind, content) = reader.attribute()?;
                // The mark has no elements: it is its type's index, and then a count of zero.
                let is_mark = |bytes: &[u8]| {
                    let kind = self.pool.utf8(u16::from_be_bytes([bytes[0], bytes[1]]));
                    bytes[2..] == [0, 0] && kind.is_ok_and(|kind| kind.ends_with(b"IntrinsicCandidate;"))
                };
                if self.pool.utf8(kind)? == b"RuntimeVisibleAnnotations" && content.windows(4).any(is_mark) {
                    found.push(name);
                }
            }
        }
        Ok(found)
    }

    /// Offers each method to `plan`, and applies the edits that it asks for.
    pub fn edit(&mut self, mut plan: impl FnMut(&Method, &mut Pool) -> Result<Edits>) -> Result<()> {
        let mut reader = Reader::new(&self.body);
        skip_to_methods(&mut reader)?;
        let method_count = reader.u16()?;
        let mut out = self.body[..reader.position()].to_vec();
        for _ in 0..method_count {
            let header = reader.take(8)?;
            out.extend(header);
            let mut header = Reader::new(header);
            let access = header.u16()?;
            let name = self.pool.utf8(header.u16()?)?.to_vec();
            let descriptor = self.pool.utf8(header.u16()?)?.to_vec();
            for _ in 0..header.u16()? {
                let (kind, mut content) = reader.attribute()?;
                let edited;
                if self.pool.utf8(kind)? == b"Code" {
                    let code = code::Code::parse(content)?;
                    let method = Method {
                        access,
                        name: &name,
                        descriptor: &descriptor,
                        instructions: &code.instructions,
                        max_locals: code.max_locals,
                        class: [self.body[2], self.body[3]],
                    };
                    let edits = plan(&method, &mut self.pool)?;
                    if !edits.is_empty() {
                        edited = code.rewrite(&edits, &self.pool)?;
                        content = &edited;
                    }
                }
                write_attribute(&mut out, kind, content)?;
            }
        }
        out.extend(reader.rest());
        self.body = out;
        Ok(())
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut out = self.head.to_vec();
        self.pool.write(&mut out)?;
        out.extend(&self.body);
        Ok(out)
    }
}

fn skip_to_methods(reader: &mut Reader) -> Result<()> {
    reader.take(6)?;
    let interfaces = reader.u16()?;
    reader.take(2 * usize::from(interfaces))?;
    for _ in 0..reader.u16()? {
        reader.take(6)?;
        for _ in 0..reader.u16()? {
            reader.attribute()?;
        }
    }
    Ok(())
}

fn write_attribute(out: &mut Vec<u8>, kind: u16, content: &[u8]) -> Result<()> {
    out.extend(kind.to_be_bytes());
    out.extend(u32::try_from(content.len())?.to_be_bytes());
    out.extend(content);
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::process::Command;

    use super::*;

    const PROGRAM: &str = r#"
        public class Busy {
            Busy(long a, double[][] b, String c, float d, boolean e) {
                this(e ? a : d);
                for (double[] row : b) { long sum = 0; for (double it : row) if (it > sum) sum++; }
            }
            Busy(double a) { synchronized (this) { if (a < 0) throw new Error(); } }
            void nothing() {}
            static int work(int n) {
                new Busy(1, new double[2][2], "", 2, n > 0).nothing();
                while (n > 40) n -= 7;
                StringBuilder text = new StringBuilder(n % 2 == 0 ? "even" : "odd");
                for (int i = 0; i < n; i++) {
                    switch (i % 5) { case 0: text.append('a'); break; case 1: text.append('b'); break; case 2: continue; }
                    switch (i * 100) { case 100: n--; break; case 900: text.append('z'); break; default: }
                    try { text.append(10 / (i % 3)); } catch (ArithmeticException e) { text.append('!'); }
                }
                return text.toString().hashCode();
            }
            public static void main(String[] args) {
                System.out.println(work(99) + " " + new Throwable().getStackTrace()[0].getLineNumber());
            }
        }"#;

    #[test]
    fn a_class_with_code_inserted_everywhere_verifies_and_behaves_as_before() {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join("Busy.java"), PROGRAM).unwrap();
        let run = |program: &str, args: &[&str]| {
            let output = Command::new(program).args(args).current_dir(&dir).output().unwrap();
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            output.stdout
        };
        run("javac", &["-g", "Busy.java"]);
        let expected = run("java", &["-Xverify:all", "Busy"]);
        let original = fs::read(dir.path().join("Busy.class")).unwrap();
        assert_eq!(Class::parse(&original).unwrap().to_bytes().unwrap(), original);

        // Odd sizes move the switches' padding, and large ones outgrow the short stack-map frames.
        for size in [1, 2, 3, 25] {
            let mut class = Class::parse(&original).unwrap();
            let pad = |method: &Method, pool: &mut Pool| {
                let mut edits = Edits::default();
                edits.prologue(&vec![0; size]);
                for at in method.instructions.iter() {
                    edits.around(at, &vec![0; size], &[]);
                }
                if method.name != b"<init>" {
                    edits.finally(method, &vec![0; size], &[], pool)?;
                }
                Ok(edits)
            };
            class.edit(pad).unwrap();
            let time = |method: &Method, pool: &mut Pool| {
                let (mut edits, [long_zero, pop_long]) = (Edits::default(), [[0x09], [0x58]]);
                edits.carry_long(method, [&long_zero, &pop_long], pool).map(|()| edits)
            };
            class.edit(time).unwrap();
            fs::write(dir.path().join("Busy.class"), class.to_bytes().unwrap()).unwrap();
            assert_eq!(run("java", &["-Xverify:all", "Busy"]), expected);
        }
    }

    #[test]
    fn property_any_class_is_refused_or_patched_into_one_that_can_be_read() {
        let sound: [&[u8]; 2] = [
            include_bytes!(concat!(env!("OUT_DIR"), "/java/util/concurrent/FjbpfHooks2.class")),
            include_bytes!(concat!(env!("OUT_DIR"), "/java/util/concurrent/FjbpfTypes2.class")),
        ];
        let pad = |method: &Method, pool: &mut Pool| {
            let mut edits = Edits::default();
            for at in method.instructions.iter().step_by(3) {
                edits.around(at, &[0], &[0, 0]);
            }
            edits.finally(method, &[0], &["java/lang/Object"], pool).map(|()| edits)
        };
        let time = |method: &Method, pool: &mut Pool| {
            let mut edits = Edits::default();
            edits.carry_long(method, [&[0], &[0]], pool).map(|()| edits)
        };
        fjbpf_properties::check(3000, move |choices| {
            let sound = choices.pick(&sound);
            let bytes = choices.damaged(sound);
            let Ok(mut class) = Class::parse(&bytes) else { return };
            assert!(class.pool.methods().all(|method| method.name.len() < bytes.len()));
            if let Ok(patched) =
                class.edit(pad).and_then(|()| class.edit(time)).and_then(|()| class.to_bytes())
            {
                Class::parse(&patched).unwrap().edit(|_, _| Ok(Edits::default())).unwrap();
            }
        });
    }
}
