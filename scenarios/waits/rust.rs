//! Rust's locks, which record no owner. The variant says which, and whether they deadlock.
use std::sync::{mpsc, Arc, Barrier, Condvar, Mutex, RwLock};
use std::{env, fs, thread, time::Duration};

static ACCOUNTS: Mutex<u64> = Mutex::new(0);
static LEDGER: Mutex<u64> = Mutex::new(0);
static CONFIG: RwLock<u64> = RwLock::new(0);
static CHANGED: Condvar = Condvar::new();

// The standard library has this from 1.66 on.
fn black_box<T>(value: T) -> T {
    let kept = std::mem::ManuallyDrop::new(value);
    unsafe { std::ptr::read_volatile(&*kept) }
}

fn announce(role: &str) {
    let path = fs::read_link("/proc/thread-self").unwrap();
    println!("{role} {}", path.file_name().unwrap().to_string_lossy());
}

fn rest() {
    thread::sleep(Duration::from_secs(300));
}

/// Starts a thread, and returns once the thread has called the function that it is given.
fn start(role: &'static str, work: impl FnOnce(&dyn Fn()) + Send + 'static) -> thread::JoinHandle<()> {
    let (sender, receiver) = mpsc::channel();
    let handle = thread::spawn(move || {
        work(&|| {
            announce(role);
            sender.send(()).unwrap();
        })
    });
    receiver.recv().unwrap();
    handle
}

#[inline(always)]
fn transfer(from: &Mutex<u64>, to: &Mutex<u64>, barrier: &Barrier, started: &dyn Fn()) {
    let source = from.lock().unwrap();
    started();
    barrier.wait();
    *to.lock().unwrap() += *source;
}

fn main() {
    let variant = env::args().nth(1).unwrap();
    let barrier = Arc::new(Barrier::new(2));
    let (first, second) = (barrier.clone(), barrier);
    let last = match variant.as_str() {
        "deadlock" => {
            let (a, b) = (Arc::new(Mutex::new(0)), Arc::new(Mutex::new(0)));
            let (c, d) = (a.clone(), b.clone());
            start("member", move |started| transfer(&a, &b, &first, started));
            start("member", move |started| transfer(&d, &c, &second, started))
        }
        "static-deadlock" => {
            start("member", move |started| transfer(&ACCOUNTS, &LEDGER, &first, started));
            start("member", move |started| transfer(&LEDGER, &ACCOUNTS, &second, started))
        }
        "channel-pool" => {
            let (sender, jobs) = mpsc::channel::<u64>();
            let jobs = Arc::new(Mutex::new(jobs));
            std::mem::forget(sender);
            let workers = (0..4).map(|_| {
                let jobs = jobs.clone();
                start("worker", move |started| {
                    started();
                    while let Ok(job) = jobs.lock().unwrap().recv() {
                        black_box(job);
                    }
                })
            });
            workers.collect::<Vec<_>>().pop().unwrap()
        }
        "load" => {
            let (a, b) = (Arc::new(Mutex::new(0u64)), Arc::new(Mutex::new(0u64)));
            announce("restless");
            let workers = (0..6).map(|skips| {
                let (a, b) = (a.clone(), b.clone());
                start("busy", move |started| {
                    started();
                    loop {
                        let _outer = (skips % 3 != 0).then(|| a.lock());
                        let _inner = b.lock();
                        thread::sleep(Duration::from_millis(skips * 20));
                    }
                })
            });
            workers.collect::<Vec<_>>().pop().unwrap()
        }
        _ => {
            // The condition variable's count is now 2, which is also what a contended mutex holds.
            CHANGED.notify_all();
            CHANGED.notify_all();
            let holder = start("holder", |started| {
                let guards = (ACCOUNTS.lock(), CONFIG.write());
                started();
                rest();
                drop(black_box(guards));
            });
            for _ in 0..3 {
                let variant = variant.clone();
                start("waiter", move |started| {
                    started();
                    match variant.as_str() {
                        "mutex" => drop(ACCOUNTS.lock()),
                        "rwlock-reader" => drop(CONFIG.read()),
                        "rwlock-writer" => drop(CONFIG.write()),
                        _ => drop(CHANGED.wait_while(LEDGER.lock().unwrap(), |jobs| *jobs == 0)),
                    }
                });
            }
            holder
        }
    };
    announce("ready");
    last.join().unwrap();
}
