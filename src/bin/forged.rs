fn main() -> std::process::ExitCode {
    forge_daemon::main()
}
