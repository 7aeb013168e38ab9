//! Java, as JVMTI agents write it in perf maps: `Ljava/lang/String;charAt(I)C`.

pub fn demangle(symbol: &str) -> Option<String> {
    let (class, method) = symbol.strip_prefix('L')?.split_once(';')?;
    let method = method.strip_prefix("::").or(method.strip_prefix('.')).unwrap_or(method);
    let method = method.split('(').next()?;
    let is_name = |name: &str| !name.is_empty() && !name.contains([' ', ';', ':', '(']);
    (is_name(class) && is_name(method)).then(|| format!("{}.{method}", class.replace('/', ".")))
}
