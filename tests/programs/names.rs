// Aborts inside a generic method in a module.
mod shop {
    pub struct Basket<T>(pub T);

    impl<T> Basket<T> {
        #[inline(never)]
        pub fn add(&self) {
            check_out();
        }
    }

    #[inline(never)]
    fn check_out() {
        std::process::abort();
    }
}

fn main() {
    shop::Basket(7u8).add();
}
