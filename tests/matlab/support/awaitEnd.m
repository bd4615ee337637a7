function awaitEnd(space)
    % AWAITEND Wait until a temporary space has ended.

    expectError('keeperLost', 'has ended', ...
                @() gpuferry.describe('never', 'Timeout', 60, 'Space', space));
end
