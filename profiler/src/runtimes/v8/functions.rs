//! Names a `SharedFunctionInfo`, which all closures of one function have in common.

use std::num::NonZero;
use std::rc::Rc;
use std::sync::Arc;

use lru::LruCache;
use percent_encoding::percent_decode_str;

use super::objects::Objects;
use super::outline::Outline;
use crate::runtimes::ScriptFunction;

const REMEMBERED_FUNCTIONS: NonZero<usize> = NonZero::new(4096).unwrap();
const REMEMBERED_SCRIPTS: NonZero<usize> = NonZero::new(1024).unwrap();
/// A longer script gives no lines and no names of classes.
const LONGEST_SCRIPT: u32 = 64 << 20;
/// A scope with more locals than this keeps their names in a table of its own.
const MOST_INLINE_LOCALS: u64 = 74;
/// From this version, a scope's place in its script comes before its locals.
const FIRST_WITH_EARLY_POSITIONS: u16 = 24;

#[derive(Clone)]
pub struct Function {
    pub identity: u64,
    /// `None` for V8's own helpers.
    pub shown: Option<Arc<ScriptFunction>>,
    /// `None` for a built-in.
    pub script: Option<Rc<Script>>,
}

pub struct Script {
    file: String,
    pub outline: Outline,
}

/// Each worker numbers its scripts from 1, so the keys hold an address as well as an id.
pub struct Functions {
    functions: LruCache<(u64, u64), Function>,
    scripts: LruCache<(u64, u32), Rc<Script>>,
}

impl Default for Functions {
    fn default() -> Self {
        let functions = LruCache::new(REMEMBERED_FUNCTIONS);
        Self { functions, scripts: LruCache::new(REMEMBERED_SCRIPTS) }
    }
}

impl Functions {
    pub fn get(&mut self, shared: u64, objects: &mut Objects<'_, '_>) -> Option<Function> {
        let identity = identity(shared, objects)?;
        if !self.functions.contains(&(shared, identity)) {
            // A name or a script that was being moved would pass for one that the function lacks.
            objects.has_dangled = false;
            let function = self.read(shared, identity, objects).filter(|_| !objects.has_dangled)?;
            self.functions.put((shared, identity), function);
        }
        self.functions.get(&(shared, identity)).cloned()
    }

    fn read(&mut self, shared: u64, id: u64, objects: &mut Objects<'_, '_>) -> Option<Function> {
        let constants = objects.constants;
        let (name, start) = name_and_start(shared, objects)?;
        let holder = objects.field(shared, constants.shared_script)?;
        let Some(address) = objects.unwrapped(holder, constants.types.script) else {
            // A function with bytecode has a script, so the collector must have moved it just now.
            objects.bytecode_of(shared).is_none().then_some(())?;
            let shown = ScriptFunction { name, file: "<builtin>".into(), is_stub: false };
            let shown = (!shown.name.is_empty()).then(|| Arc::new(shown));
            return Some(Function { identity: id, shown, script: None });
        };
        let key = (address, (id >> 32) as u32);
        let script = self.scripts.get(&key).cloned();
        let script = script.or_else(|| Script::read(address, objects).map(Rc::new))?;
        // If it is still here, the collector has not freed what was read.
        objects.memory.forget();
        (identity(shared, objects)? == id && !objects.has_dangled).then_some(())?;
        self.scripts.put(key, script.clone());
        // An exported WebAssembly function has a wrapper, whose name is a bare number.
        if script.file.starts_with("wasm://") {
            return Some(Function { identity: id, shown: None, script: None });
        }
        let name = script.qualified(name, start);
        let shown = ScriptFunction { name, file: script.file.clone(), is_stub: false };
        Some(Function { identity: id, shown: Some(Arc::new(shown)), script: Some(script) })
    }
}

fn identity(shared: u64, objects: &mut Objects<'_, '_>) -> Option<u64> {
    objects.of_type(shared, objects.constants.types.shared)?;
    Some(objects.constants.for_walk().identity_of(shared, objects.memory))
}

/// A compiled function has these in its `ScopeInfo`, after the names and kinds of its locals. The
/// start is the offset of its parameters in its script.
fn name_and_start(shared: u64, objects: &mut Objects<'_, '_>) -> Option<(String, Option<u32>)> {
    let constants = objects.constants;
    let holder = objects.field(shared, constants.shared_name)?;
    let Some(scope) = objects.of_type(holder, constants.types.scope) else {
        return Some((if holder == 0 { String::new() } else { objects.name(holder)? }, None));
    };
    // The ids of a script's own code are the lowest.
    if identity(shared, objects)? as u32 == 1 {
        return Some((String::new(), Some(0)));
    }
    let slot = |index: u64| 8 + 8 * index;
    let locals = u64::from(objects.number(scope, slot(constants.scope_local_count))?);
    let names = if locals > MOST_INLINE_LOCALS { 1 } else { locals };
    let stated = constants.scope_first_local + names + locals;
    let inferred = stated + 2;
    let start = match constants.major >= FIRST_WITH_EARLY_POSITIONS {
        true => constants.scope_local_count + 1,
        false => inferred + 1,
    };
    let name = [stated, inferred].into_iter().find_map(|index| {
        let string = objects.field(scope, slot(index))?;
        objects.name(string).filter(|name| !name.is_empty())
    });
    Some((name.unwrap_or_default(), objects.number(scope, slot(start))))
}

impl Script {
    fn read(script: u64, objects: &mut Objects<'_, '_>) -> Option<Self> {
        let name = objects.field(script, objects.constants.script_name)?;
        let file = match objects.name(name).filter(|name| !name.is_empty()) {
            Some(name) => match name.strip_prefix("file://") {
                Some(path) => percent_decode_str(path).decode_utf8_lossy().into_owned(),
                None => name,
            },
            None => "<eval>".into(),
        };
        let source = objects.field(script, objects.constants.script_source)?;
        let length = objects.string_length(source).filter(|&length| length <= LONGEST_SCRIPT);
        let units = length.and_then(|length| objects.units(source, length));
        Some(Self { file, outline: units.map(Outline::new).unwrap_or_default() })
    }

    fn qualified(&self, name: String, start: Option<u32>) -> String {
        if name.is_empty() {
            return match start.and_then(|start| self.outline.line(start)) {
                _ if start == Some(0) => "<module>".into(),
                Some(line) => format!("<anonymous:{line}>"),
                None => "<anonymous>".into(),
            };
        }
        match start.and_then(|start| self.outline.class_of(start)) {
            // A constructor has its class's name.
            Some(class) if class != name && !name.contains('.') => format!("{class}.{name}"),
            _ => name,
        }
    }
}
