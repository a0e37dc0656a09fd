from playwright.sync_api import expect


def test_at_phone_width_the_header_leads_to_the_password_and_to_signing_out(page, visit):
    page.set_viewport_size({"width": 375, "height": 700})
    visit("/")
    page.get_by_label("Account").click()
    expect(page.get_by_role("link", name="Set a password")).to_be_in_viewport(ratio=1)
    page.get_by_role("link", name="Set a password").click()
    for field in page.get_by_label("New password").all():
        field.fill("battery staple")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("Your password is saved")
    page.get_by_label("Account").click()
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Password")).to_be_visible()


def test_single_sign_on_works_across_sites_under_the_content_security_policy(
    page, address, oidc_provider
):
    """The console is at localhost and the provider at 127.0.0.1, so cookies cross sites."""
    errors = []
    page.on("console", lambda message: "Security Policy" in message.text and errors.append(message))
    response = page.goto(f"{address}/log/")
    assert "form-action 'self';" in response.headers["content-security-policy"]
    page.get_by_role("link", name="single sign-on").click()
    page.get_by_role("link", name="Allow").click()
    expect(page.get_by_label("Account: robin")).to_be_visible()
    assert (page.url, errors) == (f"{address}/log/", [])
