"""The console in a browser, found by roles and names as its users find things."""

from playwright.sync_api import ConsoleMessage, Locator, Page, Request, Route, expect

from tests.harness.processes import Service


class Console:
    def __init__(self, page: Page, service: Service) -> None:
        self.page, self.service, self.api = page, service, service.api
        self.main = page.get_by_role("main")
        self.alert = page.get_by_role("alert")
        self.cards = page.locator(".card")
        self.own: tuple[str, ...] = (f"{service.url}/", f"blob:{service.url}/", "data:")
        self.faults: list[str] = []
        self.expected_failures: list[str] = []  # Chromium logs each failed request as an error
        page.on("console", self._on_message)
        page.on("pageerror", lambda error: self.faults.append(f"{error}\n{error.stack}"))
        page.on("request", self._on_request)

    def _on_message(self, message: ConsoleMessage) -> None:
        if message.type == "error" and not any(text in message.text for text in self.expected_failures):
            self.faults.append(f"{message.text} ({message.location['url']})")

    def _on_request(self, request: Request) -> None:
        if not request.url.startswith(self.own) or self.service.key in request.url:
            self.faults.append(f"A request for {request.url}")

    def sign_in(self, scope: str = "admin") -> None:
        """By a link like the demo's."""
        key = self.service.key if scope == "admin" else self.api.bearer(scope)["Authorization"].split()[1]
        self.page.goto(f"{self.service.url}/#key={key}")
        expect(self.button("Sign out")).to_be_visible()

    def open(self, view: str) -> None:
        """Returns once the view has loaded, which is when it takes the focus."""
        old = self.main.element_handle()
        address = f"{self.service.url}/#/models/{view}"
        if self.page.url == address:
            self.page.reload()
        else:
            self.page.goto(address)
            old.wait_for_element_state("hidden")
        expect(self.page.locator("main:focus-within")).to_be_visible()
        expect(self.page.locator(".loading")).to_have_count(0)

    def cut(self, address: str, *, once_sent: bool = False) -> None:
        """Breaks the next request to the address: before the service hears of it, or before its answer."""

        def drop(route: Route) -> None:
            if once_sent:
                route.fetch()
            route.abort()

        self.expected_failures.append("net::ERR_FAILED")
        self.page.route(address, drop, times=1)

    def other_tab(self) -> "Console":
        tab = Console(self.page.context.new_page(), self.service)
        tab.faults, tab.expected_failures = self.faults, self.expected_failures
        return tab

    def button(self, name: str) -> Locator:
        return self.page.get_by_role("button", name=name, exact=True)

    def link(self, name: str) -> Locator:
        return self.page.get_by_role("link", name=name, exact=True)

    def confirm(self, verb: str) -> None:
        dialog = self.page.get_by_role("dialog")
        dialog.get_by_role("button", name=verb, exact=True).click()
        expect(dialog).to_have_count(0)

    def enter(self, text: str) -> None:
        """Types into whatever has the focus."""
        self.page.keyboard.insert_text(text)
        self.page.keyboard.press("Enter")

    def choose_file(self, name: str, content: bytes) -> None:
        file = {"name": name, "mimeType": "application/octet-stream", "buffer": content}
        self.page.locator("[type=file]").set_input_files(file)

    def drop_file(self, name: str, content: str) -> None:
        dragged = self.page.evaluate_handle(
            """([name, content]) => {
                const transfer = new DataTransfer();
                transfer.items.add(new File([content], name));
                return transfer;
            }""",
            [name, content],
        )
        self.page.locator(".drop").dispatch_event("drop", {"dataTransfer": dragged})

    def shows(self, *texts: str) -> None:
        for text in texts:
            expect(self.main).to_contain_text(text)
