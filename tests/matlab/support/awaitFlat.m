function awaitFlat(before)
    % AWAITFLAT As expectFlat, once a space that has just ended has had time to free its memory.

    started = tic;
    while toc(started) < 10
        try
            expectFlat(before);
            return
        catch
            pause(0.05);
        end
    end
    expectFlat(before);
end
